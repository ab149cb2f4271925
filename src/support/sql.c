/*
 * sql.c
 *		Quoted names, statements through SPI, and running as another role.
 *
 * Tables that users own are written with SQL, so that their triggers, defaults, constraints and
 * rights work as they do for anyone. Only where a table has none of those does bulk.c take over.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_class.h"
#include "catalog/pg_operator.h"
#include "executor/spi.h"
#include "executor/tstoreReceiver.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/queryenvironment.h"
#include "utils/ruleutils.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "compat.h"
#include "support/bulk.h"
#include "support/managed.h"
#include "support/sql.h"

/* Qualified and quoted. */
char *
sql_relation_name(Oid relid)
{
	char *name = get_rel_name(relid);

	if (name == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("relation with OID %u does not exist", relid));
	return quote_qualified_identifier(get_namespace_name_or_temp(get_rel_namespace(relid)), name);
}

/* A FROM item for a table and its partitions, but not for tables that inherit from it. */
char *
sql_own_rows(Oid relid)
{
	return psprintf("%s%s", managed_is_divided(relid) ? "" : "ONLY ", sql_relation_name(relid));
}

/* As its type's output function writes it, without quotes. */
char *
sql_value_text(Oid type, Datum value)
{
	Oid output;
	bool is_varlena;

	getTypeOutputInfo(type, &output, &is_varlena);
	return OidOutputFunctionCall(output, value);
}

/*
 * A constant, with its type, that the parser reads back as the same value. A DateStyle other than ISO
 * would write a time zone's abbreviation, which may be read as another zone's.
 */
char *
sql_literal(Oid type, Datum value)
{
	int level = NewGUCNestLevel();
	char *text;

	if (DateStyle != USE_ISO_DATES)
		sql_set("DateStyle", "ISO");
	text = sql_value_text(type, value);
	AtEOXact_GUC(true, level);
	return psprintf("%s::%s", quote_literal_cstr(text), sql_type_name(type, -1, InvalidOid));
}

/* A column's type as a column definition has it. */
char *
sql_type_name(Oid type, int32 typmod, Oid collation)
{
	char *name =
		format_type_extended(type, typmod, FORMAT_TYPE_TYPEMOD_GIVEN | FORMAT_TYPE_FORCE_QUALIFY);

	if (!OidIsValid(collation) || collation == get_typcollation(type))
		return name;
	return psprintf("%s COLLATE %s", name, generate_collation_name(collation));
}

/* Quoted. Columns count from 0. */
const char *
sql_column_name(TupleDesc desc, int column)
{
	return quote_identifier(NameStr(TupleDescAttr(desc, column)->attname));
}

/* From 0, or -1. The name is not quoted. */
int
sql_find_column(TupleDesc desc, const char *name)
{
	for (int i = 0; i < desc->natts; i++)
	{
		if (strcmp(NameStr(TupleDescAttr(desc, i)->attname), name) == 0)
			return i;
	}
	return -1;
}

char *
sql_column_list(TupleDesc desc)
{
	StringInfoData list;

	initStringInfo(&list);
	for (int i = 0; i < desc->natts; i++)
		appendStringInfo(&list, "%s%s", i > 0 ? ", " : "", sql_column_name(desc, i));
	return list.data;
}

/* Names and types. With "base_types", no domain is kept, as one might refuse a NULL. */
char *
sql_column_definitions(TupleDesc desc, bool base_types)
{
	StringInfoData list;

	initStringInfo(&list);
	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, i);
		int32 typmod = column->atttypmod;
		Oid type = base_types ? getBaseTypeAndTypmod(column->atttypid, &typmod) : column->atttypid;

		appendStringInfo(&list, "%s%s %s", i > 0 ? ", " : "",
						 quote_identifier(NameStr(column->attname)),
						 sql_type_name(type, typmod, column->attcollation));
	}
	return list.data;
}

static void
register_sink(RowSink *sink, char *name)
{
	EphemeralNamedRelation rows;

	if (sink == NULL)
		return;
	rows = palloc(sizeof(EphemeralNamedRelationData));
	*rows = (EphemeralNamedRelationData){
		.md = {name, InvalidOid, sink->desc, ENR_NAMED_TUPLESTORE, (double) sink_count(sink)},
		.reldata = sink->rows};
	SPI_register_relation(rows);
}

static uint64
execute(const char *statement, RowSink *sink, RowSink *other)
{
	uint64 count;
	int result;

	SPI_connect();
	register_sink(sink, "sink");
	register_sink(other, "other_sink");
	result = SPI_execute(statement, false, 0);
	if (result < 0)
		elog(ERROR, "could not run \"%s\": %s", statement, SPI_result_code_string(result));
	count = SPI_processed;
	SPI_finish();
	return count;
}

/* Runs statements, and returns how many rows the last one dealt with. Quote what goes in. */
uint64
sql_run(const char *format, ...)
{
	StringInfoData statement;
	int needed;

	initStringInfo(&statement);
	do
	{
		va_list arguments;

		va_start(arguments, format);
		needed = appendStringInfoVA(&statement, format, arguments);
		va_end(arguments);
		enlargeStringInfo(&statement, needed);
	} while (needed > 0);
	return execute(statement.data, NULL, NULL);
}

/*
 * Goes on as a role, in a restricted operation, with nothing of the user's on the search path.
 * An error undoes this by itself.
 */
Identity
sql_become(Oid role)
{
	Identity caller;

	GetUserIdAndSecContext(&caller.user, &caller.security_context);
	SetUserIdAndSecContext(role, caller.security_context | SECURITY_LOCAL_USERID_CHANGE |
									 SECURITY_RESTRICTED_OPERATION);
	caller.settings_level = NewGUCNestLevel();
	sql_set("search_path", "pg_catalog, pg_temp");

	/* What we create belongs to this server alone, and a result may be a shard. */
	if (managed_has_citus())
	{
		sql_set("citus.enable_ddl_propagation", "off");
		sql_set("citus.enable_manual_changes_to_shards", "on");
	}
	return caller;
}

/* Changes a setting until sql_return_to. */
void
sql_set(const char *setting, const char *value)
{
	set_config_option(setting, value, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
}

void
sql_return_to(Identity identity)
{
	AtEOXact_GUC(false, identity.settings_level);
	SetUserIdAndSecContext(identity.user, identity.security_context);
}

TupleDesc
sql_describe(const NamedType *columns, int count)
{
	TupleDesc desc = CreateTemplateTupleDesc(count);

	for (int i = 0; i < count; i++)
		TupleDescInitEntry(desc, (AttrNumber) (i + 1), columns[i].name, columns[i].type, -1, 0);
	return desc;
}

/* The columns of "before", and then those of "after". Either may be NULL. */
TupleDesc
sql_join_columns(TupleDesc before, TupleDesc after)
{
	int nbefore = before != NULL ? before->natts : 0;
	TupleDesc desc = CreateTemplateTupleDesc(nbefore + (after != NULL ? after->natts : 0));

	for (int i = 0; i < desc->natts; i++)
		TupleDescCopyEntry(desc, (AttrNumber) (i + 1), i < nbefore ? before : after,
						   (AttrNumber) (i < nbefore ? i + 1 : i + 1 - nbefore));
	return desc;
}

/* Its columns are as for sql_join_columns. */
RowSink *
sink_create(TupleDesc before, TupleDesc after)
{
	RowSink *sink = palloc(sizeof(RowSink));

	sink->desc = sql_join_columns(before, after);
	sink->rows = tuplestore_begin_heap(false, false, work_mem);
	sink->values = palloc0(sink->desc->natts * sizeof(Datum));
	sink->isnull = palloc0(sink->desc->natts * sizeof(bool));
	return sink;
}

void
sink_put(RowSink *sink)
{
	tuplestore_putvalues(sink->rows, sink->desc, sink->values, sink->isnull);
}

int64
sink_count(RowSink *sink)
{
	return tuplestore_tuple_count(sink->rows);
}

/* Runs a statement that reads the rows as the relation "sink". Returns how many it dealt with. */
uint64
sink_run(RowSink *sink, const char *statement)
{
	return execute(statement, sink, NULL);
}

/* The same with a second relation, "other_sink". */
uint64
sinks_run(RowSink *sink, RowSink *other, const char *statement)
{
	return execute(statement, sink, other);
}

/*
 * As sinks_run, but adds the rows that the statement returns to a third sink, whose types they must
 * have. The other two may be NULL.
 */
void
sink_fill(RowSink *target, RowSink *sink, RowSink *other, const char *statement)
{
	SPIExecuteOptions options = {.must_return_tuples = true,
								 .dest = CreateDestReceiver(DestTuplestore)};
	int result;

	Assert(target != sink && target != other);
	SetTuplestoreDestReceiverParams(options.dest, target->rows, CurrentMemoryContext, false,
									target->desc, "the statement's columns are not the sink's");
	SPI_connect();
	register_sink(sink, "sink");
	register_sink(other, "other_sink");
	result = SPI_execute_extended(statement, &options);
	if (result < 0)
		elog(ERROR, "could not run \"%s\": %s", statement, SPI_result_code_string(result));
	SPI_finish();
	options.dest->rDestroy(options.dest);
}

/* The row after this one, or after NULL the first, taken apart. NULL at the end. */
TupleTableSlot *
sink_next(RowSink *sink, TupleTableSlot *row)
{
	CHECK_FOR_INTERRUPTS();
	if (row == NULL)
	{
		row = MakeSingleTupleTableSlot(sink->desc, &TTSOpsMinimalTuple);
		tuplestore_select_read_pointer(sink->rows, 0);
		tuplestore_rescan(sink->rows);
	}
	if (!tuplestore_gettupleslot(sink->rows, true, false, row))
	{
		ExecDropSingleTupleTableSlot(row);
		return NULL;
	}
	slot_getallattrs(row);
	return row;
}

void
sink_end(RowSink *sink)
{
	tuplestore_end(sink->rows);
}

/* What a query of one row and one column returns: a bigint or a timestamp. */
int64
sql_number(const char *query, Oid type, int64 if_null)
{
	RowSink *result = sink_create(sql_describe(&(NamedType){"number", type}, 1), NULL);
	int64 number = if_null;
	TupleTableSlot *row;

	sink_fill(result, NULL, NULL, query);
	foreach_sink_row(row, result) number =
		row->tts_isnull[0] ? if_null : DatumGetInt64(row->tts_values[0]);
	sink_end(result);
	return number;
}

/* As sink_run, but only if there are any rows. Ends the sink. */
uint64
sink_write(RowSink *sink, const char *statement)
{
	uint64 count = sink_count(sink) > 0 ? sink_run(sink, statement) : 0;

	tuplestore_end(sink->rows);
	return count;
}

/* Inserts the rows into the table's columns of the same names, and ends the sink. */
uint64
sink_insert(RowSink *sink, Oid table)
{
	uint64 count = sink_count(sink);

	if (count > 0 && !bulk_insert(table, sink->desc, sink->rows))
		count = sink_run(sink, psprintf("INSERT INTO %s (%s) SELECT * FROM sink",
										sql_relation_name(table), sql_column_list(sink->desc)));
	sink_end(sink);
	return count;
}

/* The type's own equality, whatever the search path is. */
char *
sql_equality(Oid type)
{
	Oid equal = lookup_type_cache(type, TYPECACHE_EQ_OPR)->eq_opr;
	HeapTuple tuple = SearchSysCache1(OPEROID, ObjectIdGetDatum(equal));
	Form_pg_operator form;
	char *sql;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for operator %u", equal);
	form = (Form_pg_operator) GETSTRUCT(tuple);
	sql = psprintf("OPERATOR(%s.%s)", quote_identifier(get_namespace_name(form->oprnamespace)),
				   NameStr(form->oprname));
	ReleaseSysCache(tuple);
	return sql;
}

/* SQL for whether a column has one of some values, which may be NULL. Its base type must have arrays. */
char *
sql_has_one_of(const char *name, Oid type, const NullableDatum *values, int count)
{
	Oid base = getBaseType(type);
	ArrayBuildState *array = initArrayResult(base, CurrentMemoryContext, false);
	bool has_null = false;

	for (int i = 0; i < count; i++)
	{
		has_null |= values[i].isnull;
		if (!values[i].isnull)
			accumArrayResult(array, values[i].value, false, base, CurrentMemoryContext);
	}

	/* The parser finds no operator between a domain over an enum and that enum. */
	if (base != type)
		name = psprintf("%s::%s", name, sql_type_name(base, -1, InvalidOid));
	return psprintf("(%s %s ANY (%s)%s)", name, sql_equality(base),
					sql_literal(get_array_type(base), makeArrayResult(array, CurrentMemoryContext)),
					has_null ? psprintf(" OR %s IS NOT DISTINCT FROM NULL", name) : "");
}
