/*
 * definition.h
 *		A stream's query, taken apart.
 */
#ifndef WINDOWING_DEFINITION_H
#define WINDOWING_DEFINITION_H

#include "nodes/parsenodes.h"
#include "utils/jsonb.h"

#include "bucket/bucket.h"
#include "query/spec.h"
#include "stream/catalog/catalog.h"

typedef enum Timing
{
	TIMING_EVENT,
	TIMING_PROCESSING,
	TIMING_ARRIVAL /* a count window without order_by */
} Timing;

/* Where a query reads its source. */
typedef struct SourceRef
{
	Oid relid;
	List *path;	  /* range table indexes: of each subquery on the way down, and then of the table */
	Query *query; /* the one whose FROM has the table */
	RangeTblEntry *entry;
} SourceRef;

/* A view that has become a subquery. */
typedef struct InlinedView
{
	Oid relid;
	Oid reader; /* the owner of a view around it, or InvalidOid */
	Bitmapset *columns;
	RangeTblEntry *entry;
} InlinedView;

/* A stream has one for each of its sources. They differ only in what is said to be the source's. */
typedef struct Definition
{
	Query *whole_query;
	List *views; /* an InlinedView for each */
	WindowSpec *spec;
	WindowShape *shape;
	Bucket *bucket; /* NULL unless the window is written as one, and so its column is no range */
	Timing timing;
	Zone *clock;   /* that a timestamp or a date is on, if the query says so */
	List *sources; /* the Definitions: first those of the branches, then those of joined tables */

	/* The source's. */
	int number;	  /* its place among them */
	Query *query; /* with only its branch of any UNION ALL */
	SourceRef source;
	struct Definition *joined_to; /* NULL for a branch; else the one whose query joins the table */
	Expr *joined_time;
	List *joins; /* of a branch: its TimeJoins (time_join.h) */

	/* The result's columns, and which of them, from 0, are special. A missing one is -1. */
	TupleDesc columns;
	List *expressions;
	int window_column;
	List *key_columns;
	List *start_columns; /* they hold the window's start */

	/* The source's, and only in a definition that was loaded. */
	TupleDesc captured;
	List *captured_vars; /* the source's attributes, with varno 1 */
	List *outlines; /* for each of those, the Jsonb of its members that are read, or NULL for all */
	Bitmapset *join_columns; /* kept for given_up.c, once it has asked for them */
} Definition;

/* For a row of which the query has made nothing. It is unmatched if it passes only the first. */
typedef enum PartnerTest
{
	TEST_NEEDS_PARTNER, /* it meets the conditions that depend on no inner-joined lookup */
	TEST_HAS_PARTNER	/* and those that join it to one */
} PartnerTest;

extern Definition *definition_read(Query *query);
extern Definition *definition_read_as(const Stream *stream, Query *query);
extern Definition *definition_load(const Stream *stream);
extern Query *definition_view_query(Oid view, TupleDesc *columns);
extern Expr *definition_over_outputs(const Definition *definition, Expr *expression);
extern const char *definition_source_column(const Definition *definition, int column);
extern bool definition_has_window(const Query *analysed);
extern bool definition_is_cascade(const Definition *definition);

/* branches.c */
extern void sources_find_branches(Definition *definition, Expr *time);
extern Definition *sources_add_joined(Definition *branch, SourceRef table, Expr *time);

/* source_list.c */
extern List *sources_joined_to(const Definition *branch);
extern int sources_count_branches(const Definition *definition);
extern bool sources_all(const Definition *definition, bool (*test)(const Definition *branch));
extern bool sources_is_first_of_table(const Definition *definition);

static inline Definition *
sources_nth(const Definition *definition, int number)
{
	return list_nth(definition->sources, number);
}

static inline bool
definition_has_joins(const Definition *definition)
{
	return ((const Definition *) llast(definition->sources))->joined_to != NULL;
}

/* calls.c */
extern bool definition_is_processing_time(const void *node);
extern const WindowKind *definition_kind_of(const Node *node);

/* inline.c */
extern List *inline_from(Query *query);

/* view_rights.c */
extern void view_rights_check(const Definition *definition);

/* lift.c */
extern bool lift_has_window(const Query *query);
extern void lift_windows(Query *query);
extern Expr *lift_preview(Query *query, Expr *expression);

/* report.c */
extern Bucket *report_find_bucket(List *groups);
extern Bucket *report_shown_bucket(const Query *query, Bucket *grouped);
extern List *report_use_window(Query *query, List *groups, const Bucket *bucket);

/* window_column.c */
extern bool window_column_read(const Definition *definition, Datum value, TimeRange *range);
extern Datum window_column_seek(const Definition *definition, const TimeRange *range);
extern char *window_column_start(const Definition *definition);
extern TimeType window_column_start_type(const Definition *definition);
extern Span window_column_starts(const Definition *definition, Span starts);
extern int64 window_column_from(const Definition *definition, int64 start);

/* source.c */
extern bool source_query_is_plain(const Query *query);
extern Query *source_find_union(Query *query, Expr *time);
extern SourceRef source_find(Query *query, Expr *time);
extern Expr *source_resolve(const Definition *definition, Expr *expression);
extern Expr *source_time(const Definition *definition);
extern bool source_has_own_keys(const Definition *definition);
extern Bitmapset *source_columns_read(const SourceRef *source);
extern Bitmapset *source_join_columns(const Definition *definition);
extern List *source_time_bounds(const Definition *definition);
extern Query *source_replace(const Definition *definition, List *expressions, List *columns,
							 double rows);

/* outline.c */
extern Jsonb *outline_find(const Definition *definition, const Var *column);
extern bool outline_equal(const Jsonb *a, const Jsonb *b);
extern Datum outline_apply(const Definition *definition, int column, Datum value);
extern const char *outline_apply_sql(const Definition *definition, int column, const char *value);
extern char *outline_column_list(const Definition *definition);

/* partners.c */
extern Query *partners_query(const Definition *definition, PartnerTest test, List *columns,
							 double rows);

/* tables.c */
extern List *tables_named_in_query(Query *query);
extern List *tables_behind_query(Query *query);
extern bool definition_has_lookups(const Definition *definition);

/* unique.c */
extern bool source_key_is_unique(const Definition *definition);
extern bool source_has_current_states(const Stream *stream, const Definition *definition);

/* temporary.c */
extern void temporary_refuse_in_view(Oid view, const char *what);

/* parse.c */
extern Query *parse_stream_query(const char *text, const Options *options);

/* check.c */
extern void check_stream_query(const Definition *definition);
extern void check_new_stream_query(const Definition *definition);

#endif /* WINDOWING_DEFINITION_H */
