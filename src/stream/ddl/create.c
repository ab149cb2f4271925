/*
 * create.c
 *		windowing.create_stream.
 *
 * It is all in the caller's transaction, so a refusal at any point leaves nothing behind. The
 * source is locked against writers before its trigger exists, so each row is either there for the
 * first pass to read, or captured.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/sysattr.h"
#include "catalog/namespace.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"
#include "utils/typcache.h"
#include "utils/varlena.h"

#include "compat.h"
#include "stream/catalog/frozen.h"
#include "stream/catalog/stream.h"
#include "stream/catalog/version.h"
#include "stream/ddl/announce.h"
#include "stream/ddl/create.h"
#include "stream/ddl/relations.h"
#include "stream/ddl/row_security.h"
#include "stream/ddl/triggers.h"
#include "stream/pass/pass.h"
#include "stream/recompute/rewind.h"
#include "stream/step/cascade.h"
#include "stream/step/intake.h"
#include "stream/retain/retain.h"
#include "stream/step/select_list.h"
#include "support/lock_wait.h"

#define IF_NOT_EXISTS_ARGUMENT ARGUMENT_AMONG_OPTIONS

/* capture() has two more arguments than there are columns. */
#define MAX_CAPTURED_COLUMNS (FUNC_MAX_ARGS - 2)

PG_FUNCTION_INFO_V1(windowing_create_stream);

/* The stream that is being made has no view yet that would tell. */
static bool creates_recording;

static const char *
as_sql_reads(const char *name)
{
	List *parts = option_name_parts(name);

	return list_length(parts) == 1 ? linitial(parts) : name;
}

/* The source's attribute of this name, as it is written or else as SQL reads it. */
static AttrNumber
find_attribute(Oid source, const char *name)
{
	AttrNumber number = get_attnum(source, name);

	if (number == InvalidAttrNumber)
		number = get_attnum(source, as_sql_reads(name));
	return Max(number, InvalidAttrNumber);
}

/* The number, from 1, of the result's key that has this name or is this source column. Else 0. */
static int
find_key(const Definition *definition, const char *name, AttrNumber attribute)
{
	const char *folded = as_sql_reads(name);
	int found = 0;
	ListCell *lc;

	foreach(lc, definition->key_columns)
	{
		Name key = &TupleDescAttr(definition->columns, lfirst_int(lc))->attname;
		Var *column =
			(Var *) source_resolve(definition, list_nth(definition->expressions, lfirst_int(lc)));

		if (namestrcmp(key, name) == 0)
			return lfirst_int(lc) + 1;
		if (namestrcmp(key, folded) == 0 ||
			(column != NULL && IsA(column, Var) && column->varattno == attribute))
			found = lfirst_int(lc) + 1;
	}
	return found;
}

/* Watermarks are found by an index on their values. */
static void
check_sortable(const char *name, Oid type)
{
	if (!OidIsValid(lookup_type_cache(type, TYPECACHE_LT_OPR)->lt_opr))
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("column \"%s\" of watermark_by has type %s, which cannot be sorted", name,
				   format_type_be(type)),
			errhint(
				"Name another column, or group by a cast of it, such as to text, and name that key."));
}

/* For each name in watermark_by: the number of a key's column, or minus that of a source attribute. */
static List *
read_watermark_by(const Options *options, const Definition *definition)
{
	List *columns = NIL;
	Datum *names;
	bool *isnull;
	int count = 0;

	if (option_given(options, OPTION_WATERMARK_BY))
		deconstruct_array(DatumGetArrayTypeP(options->values[OPTION_WATERMARK_BY].value), TEXTOID,
						  -1, false, TYPALIGN_INT, &names, &isnull, &count);
	for (int i = 0; i < count; i++)
	{
		char *name = isnull[i] ? "" : TextDatumGetCString(names[i]);
		AttrNumber attribute = find_attribute(definition->source.relid, name);
		int key = find_key(definition, name, attribute);

		if (key == 0 && sources_count_branches(definition) > 1)
			ereport(
				ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("column \"%s\" of watermark_by is not a key of the result", name),
				errdetail("With UNION ALL, watermark_by can only name keys."),
				errhint(
					"Each table has a watermark of its own already. Group by the column, or leave it out."));
		if (key == 0 && attribute == InvalidAttrNumber)
			ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
					errmsg("column \"%s\" of watermark_by does not exist", name),
					errhint("Name a key of the result, or a column of the source."));
		if (key == 0)
			check_sortable(name, get_atttype(definition->source.relid, attribute));
		columns = list_append_unique_int(columns, key > 0 ? key : -attribute);
	}
	if (list_length(columns) > INDEX_MAX_KEYS)
		ereport(ERROR, errcode(ERRCODE_TOO_MANY_COLUMNS),
				errmsg("watermark_by cannot have more than %d columns", INDEX_MAX_KEYS),
				errhint("Name only those that tell the senders apart."));
	return columns;
}

/* Numbered as in source_columns_read. The relation cache leaves out a key that is deferrable. */
static Bitmapset *
primary_key_columns(Oid table)
{
	Oid constraint;

	return get_primary_key_attnos(table, true, &constraint);
}

/* The numbers of the source's attributes that a query reads, and perhaps of its primary key. */
Bitmapset *
create_captured_columns(const Definition *definition, bool with_primary_key)
{
	Relation source = relation_open(definition->source.relid, AccessShareLock);
	Bitmapset *wanted = source_columns_read(&definition->source);
	bool whole_row = bms_is_member(0 - FirstLowInvalidHeapAttributeNumber, wanted);
	Bitmapset *attributes = NULL;

	if (with_primary_key)
		wanted = bms_union(wanted, primary_key_columns(definition->source.relid));
	for (int number = 1; number <= RelationGetNumberOfAttributes(source); number++)
	{
		if (!TupleDescAttr(RelationGetDescr(source), number - 1)->attisdropped &&
			(whole_row || bms_is_member(number - FirstLowInvalidHeapAttributeNumber, wanted)))
			attributes = bms_add_member(attributes, number);
	}
	relation_close(source, NoLock);
	return attributes;
}

/* Makes the view of the captured columns, and notes where those of watermark_by are in it. */
void
create_choose_columns(Stream *stream, const Definition *definition, List *watermark_by,
					  bool is_cascade)
{
	Bitmapset *attributes = create_captured_columns(definition, !is_cascade);
	ListCell *lc;

	foreach(lc, watermark_by)
	{
		if (lfirst_int(lc) < 0)
			attributes = bms_add_member(attributes, -lfirst_int(lc));
	}
	if (bms_num_members(attributes) > MAX_CAPTURED_COLUMNS)
		ereport(
			ERROR, errcode(ERRCODE_TOO_MANY_COLUMNS),
			errmsg("a stream cannot read more than %d columns of its source", MAX_CAPTURED_COLUMNS),
			errhint("In a subquery, name the columns that are needed instead of *."));

	foreach(lc, watermark_by)
		stream->watermark_columns =
			lappend_int(stream->watermark_columns,
						lfirst_int(lc) > 0 ? lfirst_int(lc)
										   : -(bms_member_index(attributes, -lfirst_int(lc)) + 1));
	relations_create_column_view(stream, attributes);
}

static void
refuse_option(const Options *options, Option option, const char *reason, const char *hint)
{
	if (option_given(options, option))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("%s does not apply to %s", option_name(option), reason),
				errhint("%s", hint));
}

/* As definition_is_cascade, for a query that needs no time_column. */
bool
create_would_cascade(const char *query)
{
	Options options = {.values[OPTION_TIME_COLUMN].isnull = true};

	return definition_is_cascade(definition_read(parse_stream_query(query, &options)));
}

/* Upstream's delay and timeout reach a cascade by themselves, so repeating them does no harm. */
static void
check_cascade_options(const Options *options)
{
	const char *reason = "a stream over another stream's result";
	const char *hint =
		"Its watermark is upstream's. Set the option on the stream that reads the source.";
	bool delays = option_given(options, OPTION_WATERMARK_DELAY) &&
				  option_microseconds(options, OPTION_WATERMARK_DELAY) > 0;

	refuse_option(options, OPTION_WATERMARK_BY, reason, hint);
	if (delays || option_given(options, OPTION_IDLE_TIMEOUT))
		ereport(WARNING, errcode(ERRCODE_WARNING),
				errmsg("%s has no effect on %s",
					   option_name(delays ? OPTION_WATERMARK_DELAY : OPTION_IDLE_TIMEOUT), reason),
				errhint("%s", hint));
}

/* Refuses options that would mean nothing for this query. */
void
create_check_options(const Stream *stream, const Definition *definition)
{
	const Options *options = &stream->options;

	if (definition_is_cascade(definition))
		check_cascade_options(options);
	if (definition->timing != TIMING_EVENT)
		refuse_option(options, OPTION_WATERMARK_BY, "a stream without event time",
					  "No row of such a stream is ever late. Leave the option out.");
	if (definition->timing != TIMING_EVENT)
		refuse_option(options, OPTION_SINCE, "a stream without event time",
					  "Its rows have no time to start from. Leave the option out.");
	if (definition->timing != TIMING_EVENT || !time_is_integer(definition->shape->time_type))
		refuse_option(options, OPTION_TIME_UNIT, "a stream whose time is not an integer",
					  "Leave the option out.");
	if (window_numbers_rows(definition->shape->kind))
		refuse_option(options, OPTION_RETAIN, "count windows",
					  "They end at no time. Delete old rows from the result table yourself.");
	if (!definition->shape->kind->has_unit_spelling)
		refuse_option(
			options, OPTION_TIME_COLUMN, "this kind of window",
			"It is for slidingwindow(unit, ...). Other windows name their time themselves.");
}

/* The default in the function's declaration, which no one could mean. */
static bool
stands_for_omitted(NullableDatum duration)
{
	const Interval *parts = duration.isnull ? NULL : DatumGetIntervalP(duration.value);

	return parts != NULL && parts->month == 0 && parts->day == 0 && parts->time == -1;
}

static void
read_options(FunctionCallInfo fcinfo, Stream *stream)
{
	Options *options = &stream->options;

	stream->idle_timeout_is_default =
		stands_for_omitted(fcinfo->args[option_argument(OPTION_IDLE_TIMEOUT)]);
	for (int option = 0; option < OPTION_COUNT; option++)
	{
		NullableDatum value = fcinfo->args[option_argument(option)];

		value.isnull |= option == OPTION_IDLE_TIMEOUT && stream->idle_timeout_is_default;
		options->values[option] = value;
		if (option != OPTION_WATERMARK_DELAY || !value.isnull)
			option_set(options, option, value);
	}
}

/*
 * Sets an idle_timeout that no one has chosen. Time that runs on makes rows late, so there is none unless
 * those are applied, and can be: with purge_after '0', the rest of their windows may be gone.
 */
void
create_default_idle_timeout(Stream *stream, const Definition *definition)
{
	Options *options = &stream->options;
	Interval *timeout;
	TimeUnits units;

	if (!stream->idle_timeout_is_default)
		return;
	units = time_units_read(stream, definition);
	timeout = palloc0(sizeof(Interval));
	timeout->time = USECS_PER_MINUTE;
	options->values[OPTION_IDLE_TIMEOUT] = (NullableDatum){
		IntervalPGetDatum(timeout),
		!stream_applies_late(stream) || definition->timing != TIMING_EVENT || !units.has_clock ||
			units.purge_after == 0 || definition_is_cascade(definition)};
}

/* The other defaults that depend on the query. */
static void
complete_options(Options *options, const Definition *definition)
{
	bool bare_integers;

	/* A cascade's time is upstream's, and so is its unit. */
	if (definition_is_cascade(definition) && !option_given(options, OPTION_TIME_UNIT))
		options->values[OPTION_TIME_UNIT] = catalog_read_definition(definition->source.relid, NULL)
												->options.values[OPTION_TIME_UNIT];
	bare_integers =
		time_is_integer(definition->shape->time_type) && !option_given(options, OPTION_TIME_UNIT);

	if (!option_given(options, OPTION_WATERMARK_DELAY))
	{
		Interval *delay = palloc0(sizeof(Interval));

		delay->time = bare_integers || definition_is_cascade(definition) ? 0 : 5 * USECS_PER_SEC;
		options->values[OPTION_WATERMARK_DELAY] = (NullableDatum){IntervalPGetDatum(delay), false};
	}
	if (bare_integers)
		options->values[OPTION_MAX_FUTURE].isnull = options->values[OPTION_MAX_PAST].isnull = true;
}

/* The argument may be of any type. It becomes one of the stream's own times. */
static void
read_since(FunctionCallInfo fcinfo, Stream *stream, const Definition *definition)
{
	TimeUnits units = time_units_read(stream, definition);
	int64 since = TIME_MIN;

	(void) time_units_argument(&units, fcinfo, option_argument(OPTION_SINCE), &since);
	if (since == TIME_MAX)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("since must not be infinity"),
				errhint("Give the time from which the stream is to read its source."));
	stream->options.values[OPTION_SINCE] = (NullableDatum){Int64GetDatum(since), since == TIME_MIN};
}

/* Sets up all that a pass would, so that what would fail each time fails now. */
void
create_check_plans(Stream *stream)
{
	Stream *copy = stream_copy(stream);
	Identity caller = stream_enter(copy);
	Step *step = step_begin(execution_create(copy, false), (StepPolicy){.read_only = true}, NULL);

	foreach_branch(step)
		intake_check(intake_create(step, NULL, NULL));
	select_list_plan(select_list_create(step));
	step_end(step);
	sql_return_to(caller);
}

/* Returns the source's own stream, if it is a result. */
Stream *
create_lock_source(Oid source, LOCKMODE mode)
{
	Stream *upstream;

	stream_check_source_rights(source);
	if (pg_class_aclcheck(source, GetUserId(), ACL_TRIGGER) != ACLCHECK_OK)
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_TABLE, get_rel_name(source));

	upstream = stream_lock(source, true, NULL);
	if (upstream == NULL)
		lock_wait_take_table(source, mode);
	else
		pass_refuse_reentry(upstream);
	return upstream;
}

/* Returns the stream as it then is. */
static Stream *
take_over_rows(Stream *stream, const Definition *definition)
{
	rewind_seal_adopted(stream, creates_recording);
	stream = catalog_read(stream->parts[PART_RESULT], NULL);
	logs_follow_options(stream, definition);
	catalog_write_definition(stream);
	catalog_write_progress(stream);
	return stream;
}

/* Gives a source after the first its table, which the caller has locked, its columns and its inbox. */
void
create_add_source(Stream *stream, const Definition *source)
{
	stream_turn(stream, source->number);
	stream->parts[PART_SOURCE] = source->source.relid;
	create_choose_columns(stream, source, NIL, false);
	relations_create_inbox(stream);
	stream_turn(stream, 0);
}

/* Then, once the definition can be loaded and the first source has them, its late table and its triggers. */
void
create_complete_source(Stream *stream, const Definition *source)
{
	stream_turn(stream, source->number);
	relations_create_late(stream, source);
	triggers_create(stream, source);
	stream_turn(stream, 0);
}

/* If the stream has its result already, that is a table to adopt. */
static void
create_stream(FunctionCallInfo fcinfo, Stream *stream, Oid schema, const char *name, Query *query)
{
	Definition *definition = definition_read(query);
	bool adopts = OidIsValid(stream->parts[PART_RESULT]);
	Stream *upstream;
	List *watermark_by;
	bool is_cascade;
	ListCell *lc;

	check_new_stream_query(definition);
	create_check_options(stream, definition);
	watermark_by = read_watermark_by(&stream->options, definition);

	stream->parts[PART_SOURCE] = definition->source.relid;
	upstream = create_lock_source(definition->source.relid, ShareRowExclusiveLock);
	for_each_from(lc, definition->sources, 1)
		(void) create_lock_source(((Definition *) lfirst(lc))->source.relid, ShareRowExclusiveLock);
	complete_options(&stream->options, definition);
	create_default_idle_timeout(stream, definition);
	read_since(fcinfo, stream, definition);
	is_cascade = definition_is_cascade(definition);
	stream->settings = stream_current_settings();
	stream->progress = catalog_new_progress();
	frozen_add(&stream->progress, (Span){TIME_MIN, option_since(&stream->options)});
	stream_count_sources(stream, list_length(definition->sources));
	for (int i = 1; i < sources_count_branches(definition); i++)
		frozen_add(stream_source_progress(stream, i),
				   (Span){TIME_MIN, option_since(&stream->options)});

	if (adopts)
		adopt_result(stream, definition);
	else
		relations_create_result(stream, definition, schema, name);
	relations_create_query_view(stream, query);
	create_choose_columns(stream, definition, watermark_by, upstream != NULL);
	relations_create_inbox(stream);
	for_each_from(lc, definition->sources, 1)
		create_add_source(stream, lfirst(lc));
	definition = definition_load(stream);
	if (upstream != NULL)
		cascade_check(upstream, definition);

	relations_create_storage(stream, definition);
	retain_create_index(stream, definition);
	logs_create(stream, definition, adopts);
	relations_create_live(stream, definition);
	if (upstream == NULL)
		triggers_create(stream, definition);
	for_each_from(lc, definition->sources, 1)
		create_complete_source(stream, lfirst(lc));
	relations_tie_to_result(stream);

	catalog_write_definition(stream);
	catalog_write_progress(stream);
	if (upstream != NULL)
		cascade_attach(upstream);
	create_check_plans(stream);
	if (adopts)
		stream = take_over_rows(stream, definition);
	announce_stream(stream, definition, is_cascade, creates_recording);
	row_security_pass_on(stream, definition);
}

/* Spelling, comments and layout make no difference. */
bool
create_is_same_query(const Stream *stream, Query *query)
{
	TupleDesc columns;
	Query *stored = definition_view_query(stream->parts[PART_QUERY_VIEW], &columns);

	compat_forget_old_and_new(stored);
	return strcmp(pg_get_querydef(stored, false), pg_get_querydef(copyObject(query), false)) == 0;
}

/* For if_not_exists: the stream that is there must be the one that was asked for. */
static void
check_same_query(const Stream *existing, Query *query)
{
	stream_require_read(existing);
	if (!create_is_same_query(existing, query))
		ereport(ERROR, errcode(ERRCODE_DUPLICATE_OBJECT),
				errmsg("stream %s already exists with another query", stream_name(existing)),
				errhint("Change it with windowing.alter_stream(), or drop it first."));
	ereport(NOTICE, errcode(ERRCODE_DUPLICATE_OBJECT),
			errmsg("stream %s already exists, skipping", stream_name(existing)));
}

static Oid
creation_schema(RangeVar *name)
{
	Oid schema = RangeVarGetAndCheckCreationNamespace(name, NoLock, NULL);

	if (isAnyTempNamespace(schema))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a stream cannot be temporary"),
				errhint("Create it in an ordinary schema."));
	relations_check_name(name->relname);
	return schema;
}

typedef struct Creation
{
	FunctionCallInfo fcinfo;
	Oid result;
} Creation;

static void
run_creation(void *argument)
{
	Creation *call = argument;
	FunctionCallInfo fcinfo = call->fcinfo;
	Stream stream = {.nsources = 1};
	Stream *existing;
	RangeVar *name;
	Query *query;
	Oid schema;
	Oid relation;

	version_require_current();
	if (PG_ARGISNULL(0) || PG_ARGISNULL(1))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("%s must not be null", PG_ARGISNULL(0) ? "name" : "query"),
				errhint("Give a name for the result table, and a SELECT."));

	name = makeRangeVarFromNameList(textToQualifiedNameList(PG_GETARG_TEXT_PP(0)));
	schema = creation_schema(name);
	read_options(fcinfo, &stream);
	query = parse_stream_query(text_to_cstring(PG_GETARG_TEXT_PP(1)), &stream.options);

	relation = get_relname_relid(name->relname, schema);
	existing = catalog_read_definition(relation, NULL);
	if (existing != NULL && !PG_ARGISNULL(IF_NOT_EXISTS_ARGUMENT) &&
		PG_GETARG_BOOL(IF_NOT_EXISTS_ARGUMENT))
	{
		check_same_query(existing, query);
		call->result = relation;
		return;
	}
	if (OidIsValid(relation) &&
		(existing != NULL || !option_is_true(&stream.options, OPTION_ADOPT)))
		ereport(
			ERROR, errcode(ERRCODE_DUPLICATE_TABLE),
			errmsg("%s \"%s\" already exists", existing != NULL ? "stream" : "relation",
				   name->relname),
			existing != NULL
				? errhint("Use if_not_exists, or drop the stream first.")
				: errhint(
					  "Choose another name, or make that table the result with adopt => true."));

	stream.parts[PART_RESULT] = relation;
	if (OidIsValid(relation))
		adopt_lock_table(relation, stream_owner(&stream));
	create_stream(fcinfo, &stream, schema, name->relname, query);
	stream_touch(stream.parts[PART_RESULT], true);
	call->result = stream.parts[PART_RESULT];
}

Datum
windowing_create_stream(PG_FUNCTION_ARGS)
{
	Creation call = {fcinfo};

	PreventCommandIfReadOnly("create_stream()");
	lock_wait_retry(GIVE_WAY_IF_BLOCKED, run_creation, &call);
	PG_RETURN_OID(call.result);
}

/* Runs work that calls create_stream() for a recording's spans, perhaps more than once. */
void
create_for_recording(void (*work)(void *argument), void *argument)
{
	creates_recording = true;
	PG_TRY();
	{
		lock_wait_retry(GIVE_WAY_IF_BLOCKED, work, argument);
	}
	PG_FINALLY();
	{
		creates_recording = false;
	}
	PG_END_TRY();
}

/* From now on the view's name stands for the stream, and rows beyond max_future are errors. */
void
stream_make_recording(Oid result, Oid view)
{
	Stream *stream = stream_lock_as_owner(result);

	stream->parts[PART_RECORDING] = view;
	catalog_write_definition(stream);

	/* A recording has a GiST index of all its spans. */
	relations_drop_index_of_long(stream);
}
