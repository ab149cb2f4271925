/*
 * sql.h
 *		Writing and running SQL.
 */
#ifndef WINDOWING_SQL_H
#define WINDOWING_SQL_H

#include "access/tupdesc.h"
#include "nodes/pg_list.h"
#include "utils/tuplestore.h"

/* Rows that are gathered first, and then written by one statement. */
typedef struct RowSink
{
	TupleDesc desc;
	Tuplestorestate *rows;
	Datum *values; /* for the caller to fill in before sink_put */
	bool *isnull;
} RowSink;

/* A column, for sql_describe. */
typedef struct NamedType
{
	const char *name;
	Oid type;
} NamedType;

/* The role and the settings to go back to. */
typedef struct Identity
{
	Oid user;
	int security_context;
	int settings_level;
} Identity;

extern char *sql_relation_name(Oid relid);
extern char *sql_own_rows(Oid relid);
extern char *sql_type_name(Oid type, int32 typmod, Oid collation);
extern char *sql_value_text(Oid type, Datum value);
extern char *sql_literal(Oid type, Datum value);
extern char *sql_equality(Oid type);
extern char *sql_has_one_of(const char *name, Oid type, const NullableDatum *values, int count);
extern const char *sql_column_name(TupleDesc desc, int column);
extern int sql_find_column(TupleDesc desc, const char *name);
extern char *sql_column_list(TupleDesc desc);
extern char *sql_column_definitions(TupleDesc desc, bool base_types);
extern uint64 sql_run(const char *format, ...) pg_attribute_printf(1, 2);
extern int64 sql_number(const char *query, Oid type, int64 if_null);

extern Identity sql_become(Oid role);
extern void sql_set(const char *setting, const char *value);
extern void sql_return_to(Identity identity);

extern TupleDesc sql_describe(const NamedType *columns, int count);
extern TupleDesc sql_join_columns(TupleDesc before, TupleDesc after);
extern RowSink *sink_create(TupleDesc before, TupleDesc after);
extern void sink_put(RowSink *sink);
extern int64 sink_count(RowSink *sink);
extern uint64 sink_run(RowSink *sink, const char *statement);
extern uint64 sinks_run(RowSink *sink, RowSink *other, const char *statement);
extern void sink_fill(RowSink *target, RowSink *sink, RowSink *other, const char *statement);
extern TupleTableSlot *sink_next(RowSink *sink, TupleTableSlot *row);
extern void sink_end(RowSink *sink);
extern uint64 sink_write(RowSink *sink, const char *statement);
extern uint64 sink_insert(RowSink *sink, Oid table);

#define foreach_sink_row(row, sink)                                                                \
	for ((row) = sink_next(sink, NULL); (row) != NULL; (row) = sink_next(sink, row))

#endif /* WINDOWING_SQL_H */
