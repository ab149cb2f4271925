/*
 * time_join.h
 *		The joins on time in a stream's query.
 *
 * All expressions here are "flat": whichever subquery they were written in, a column of the source is a
 * Var of relation FLAT_SOURCE, and one of another table has that table's number.
 */
#ifndef WINDOWING_TIME_JOIN_H
#define WINDOWING_TIME_JOIN_H

#include "catalog/pg_type.h"
#include "utils/lsyscache.h"

#include "stream/definition/definition.h"

#define FLAT_SOURCE 1

/* A place where the query reads a table, other than as its source. */
typedef struct TableUse
{
	SourceRef table; /* without a path */
	int number;
	List *conditions; /* a row for which one of these fails at its first column plays no part */
	bool is_grouped;  /* a subquery aggregates its rows before they meet the source's */
} TableUse;

/* What conditions say about one column of a table. An expression is NULL where they say nothing. */
typedef struct ColumnBounds
{
	Expr *lower;
	Expr *upper;
	bool excludes_upper;

	/* There is such a bound, but it cannot be computed from a source row. */
	bool has_obscure_lower;
	bool has_obscure_upper;
} ColumnBounds;

/* A column that might be the time of a join, with what the conditions say about it. */
typedef struct TimeCandidate
{
	Var *column;
	TimeType type;
	ColumnBounds bounds;
} TimeCandidate;

/* A column of the joined table that must equal one of the source. */
typedef struct JoinKey
{
	Var *joined;
	Var *source;
	OpExpr *equality;
} JoinKey;

typedef struct TimeJoin
{
	TableUse use;
	Var *time;
	TimeType type;
	ColumnBounds bounds; /* of its time; they have the type of that time's bounds */
	List *keys;			 /* JoinKeys */
	List *filter;		 /* the conditions on the joined row alone */
	int source;			 /* the table's number among the stream's sources */
} TimeJoin;

/* time_join.c */
extern void time_joins_add(Definition *definition);
extern const TimeJoin *time_joins_of(const Definition *joined);
extern Expr *time_joins_resolve(const Definition *joined, Expr *expression);
extern Expr *time_joins_own_time(const Definition *definition);
extern List *time_joins_take(const Definition *definition, List **uses);
extern Var *time_joins_equated_column(const TableUse *use, Node *condition, Node **other);
extern List *time_candidates_find(const Definition *definition, const TableUse *use, List *joins);
extern bool time_candidate_has_streams_type(const Definition *definition,
											const TimeCandidate *candidate);
extern bool time_candidate_goes_with_time(const Definition *definition,
										  const TimeCandidate *candidate);

/* time_join_check.c */
extern void time_joins_check(const Definition *definition);

/* table_uses.c */
extern List *table_uses_find(const Definition *definition);
extern Node *table_uses_flatten(const Definition *definition, Expr *expression);
extern List *table_uses_source_filter(const Definition *definition);
extern Node *flat_unveil(Node *expression);
extern bool flat_reads_only(const void *expression, int number);
extern bool flat_is_repeatable(const void *expression);

/* column_bounds.c */
extern ColumnBounds column_bounds_find(const Var *column, List *conditions, Expr *source_time,
									   List *joins);
extern Node *column_bounds_strip(const void *expression);

/* With or without a zone, or a domain over one. */
static inline bool
is_timestamp_type(Oid type)
{
	Oid base = getBaseType(type);

	return base == TIMESTAMPOID || base == TIMESTAMPTZOID;
}

#endif /* WINDOWING_TIME_JOIN_H */
