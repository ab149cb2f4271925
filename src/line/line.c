/*
 * line.c
 *		Recognises the aggregates that have a line, and reads their arguments.
 *
 * Only the engine can compute them, as an Agg node shows an aggregate neither its window nor the rows
 * before it. So their own functions only raise an error, and serve to tell which is which.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "line/line.h"

static const struct
{
	const char *name;
	const char *symbol; /* of its transition function */
} measures[] = {[MEASURE_MEAN] = {"time_weighted_avg", "windowing_time_weighted_avg"},
				[MEASURE_AREA] = {"time_integral", "windowing_time_integral"},
				[MEASURE_LAST] = {"last_known", "windowing_last_known"},
				[MEASURE_RISE] = {"counter_increase", "windowing_counter_increase"}};

PG_FUNCTION_INFO_V1(windowing_time_weighted_avg);
PG_FUNCTION_INFO_V1(windowing_time_integral);
PG_FUNCTION_INFO_V1(windowing_last_known);
PG_FUNCTION_INFO_V1(windowing_counter_increase);

static bool
find_measure(const Aggref *aggregate, Measure *measure)
{
	HeapTuple tuple;
	Oid step;

	*measure = MEASURE_MEAN;
	if (aggregate->aggfnoid < FirstNormalObjectId)
		return false;
	tuple = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(aggregate->aggfnoid));
	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for aggregate %u", aggregate->aggfnoid);
	step = ((Form_pg_aggregate) GETSTRUCT(tuple))->aggtransfn;
	ReleaseSysCache(tuple);

	for (size_t i = 0; i < lengthof(measures); i++)
	{
		*measure = (Measure) i;
		if (window_function_is(step, measures[i].symbol))
			return true;
	}
	return false;
}

bool
line_is_aggregate(const Aggref *aggregate)
{
	Measure measure;

	return find_measure(aggregate, &measure);
}

/* Has an expression such an aggregate, outside any subquery? */
bool
line_is_called_in(Node *expression, void *unused)
{
	if (expression == NULL)
		return false;
	if (IsA(expression, Aggref))
		return line_is_aggregate((Aggref *) expression);
	return expression_tree_walker(expression, line_is_called_in, unused);
}

static Datum
report_misplaced(Measure measure)
{
	ereport(ERROR, errcode(ERRCODE_GROUPING_ERROR),
			errmsg("%s() needs tumble(), tumble_fill(), hop() or cumulate() in GROUP BY",
				   measures[measure].name),
			errdetail("It takes the rows' times from that window, and looks across its edges."),
			errhint("Make the call of the window itself an item of this query's GROUP BY."));
	return (Datum) 0;
}

/* For a query that has no window to go with them. It is a tree walker. */
bool
line_refuse_calls(Node *expression, void *unused)
{
	Measure measure;

	if (expression == NULL)
		return false;
	if (IsA(expression, Aggref) && find_measure((Aggref *) expression, &measure))
		(void) report_misplaced(measure);
	return expression_tree_walker(expression, line_refuse_calls, unused);
}

/* There is a form that takes text, because a bare literal could be an interval or a number. */
static int64
read_length(TimeType type, const Const *argument, const char *name)
{
	Oid wanted = time_is_integer(type) ? INT8OID : INTERVALOID;
	NullableDatum value = {argument->constvalue, argument->constisnull};
	Oid given = getBaseType(argument->consttype);

	if (given == TEXTOID && !value.isnull)
		value.value = DirectFunctionCall3(wanted == INT8OID ? int8in : interval_in,
										  CStringGetDatum(TextDatumGetCString(value.value)),
										  ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1));
	else if (given != wanted && !value.isnull)
		ereport(
			ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
			errmsg("%s must be of type %s for this window's time", name, format_type_be(wanted)),
			errhint("Give a length, such as %s.", wanted == INT8OID ? "60" : "'1 minute'"));
	return time_span_argument(type, value, name, false);
}

/* Reads those of the lengths that are constants, and returns whether all are. */
static bool
read_lengths(const Aggref *aggregate, TimeType type, Line *line)
{
	bool are_constant = true;
	ListCell *lc;

	line->gap = TIME_MAX;
	for_each_from(lc, aggregate->args, 1)
	{
		const Const *argument = (Const *) lfirst_node(TargetEntry, lc)->expr;

		if (!IsA(argument, Const))
			are_constant = false;
		else if (line->measure == MEASURE_AREA && foreach_current_index(lc) == 1)
			line->unit = read_length(type, argument, "unit");
		else if (!argument->constisnull)
			line->gap = read_length(type, argument, "max_gap");
	}
	return are_constant;
}

/* Refuses a call that the engine cannot compute with this window. Its lengths have been simplified. */
void
line_check_call(const Aggref *aggregate, const WindowKind *kind, Oid time_type)
{
	Node *lengths = (Node *) list_copy_tail(aggregate->args, 1);
	Line line = {0};

	(void) find_measure(aggregate, &line.measure);
	if (!kind->on_grid)
		(void) report_misplaced(line.measure);
	if (aggregate->aggdistinct != NIL || aggregate->aggorder != NIL)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("%s() cannot have DISTINCT or ORDER BY", measures[line.measure].name),
				errhint("Leave it out. The rows are taken in the order of the window's time."));
	if (contain_vars_of_level(lengths, 0) || contain_volatile_functions(lengths))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("the lengths of %s() must be the same for every row",
					   measures[line.measure].name),
				errhint("Use constants or parameters."));
	(void) read_lengths(aggregate, time_type_of(time_type), &line);
}

/* The aggregates are lowered: each has an input column as its value, and no filter. */
LineSet *
line_set_create(List *aggregates, TimeType time_type, bool portable)
{
	LineSet *set = palloc0(offsetof(LineSet, lines) + list_length(aggregates) * sizeof(Line));
	ListCell *lc;

	foreach(lc, aggregates)
	{
		const Aggref *aggregate = lfirst(lc);
		const Var *value = castNode(Var, linitial_node(TargetEntry, aggregate->args)->expr);
		Line *line = &set->lines[set->count++];

		(void) find_measure(aggregate, &line->measure);
		if (!read_lengths(aggregate, time_type, line))
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("in a stream, the lengths of %s() must be constants",
						   measures[line->measure].name),
					errhint("Write the value itself, such as '5 minutes'."));
		line->column = value->varattno - 1;
		line->type = getBaseType(value->vartype);
		get_typlenbyval(line->type, &line->length, &line->byval);
		line->is_exact = line->measure == MEASURE_RISE && line->type != FLOAT8OID;
		line->is_of_key = strcmp(get_func_name(aggregate->aggfnoid), "carry_on") == 0;
		line->result_type = aggregate->aggtype;
		line->codec = codec_create(line->type, portable);
		line->numeric_codec = line->is_exact ? codec_create(NUMERICOID, portable) : NULL;
		set->longest_gap = Max(set->longest_gap, line->gap);
	}
	return set;
}

/* A flat copy in the current memory context, which does not depend on toasted data. */
Datum
line_copy_value(const Line *line, Datum value)
{
	if (line->length == -1)
		return PointerGetDatum(PG_DETOAST_DATUM_COPY(value));
	return datumCopy(value, line->byval, line->length);
}

/* Makes a point a copy of another. */
void
line_point_set(const Line *line, LinePoint *point, LinePoint from)
{
	if (from.exists && !line->byval)
		from.value = line_copy_value(line, from.value);
	if (point->exists)
		line_free_value(line, point->value);
	*point = from;
}

void
line_point_pack(const Line *line, LinePoint point, StringInfo out)
{
	codec_encode_nullable(line->codec, point.value, !point.exists, out);
	if (point.exists)
		bytes_write(out, &point.time, sizeof(int64));
}

LinePoint
line_point_unpack(const Line *line, ByteReader *in)
{
	LinePoint point = {0};
	bool isnull;

	point.value = codec_decode_nullable(line->codec, in, &isnull);
	point.exists = !isnull;
	if (point.exists)
		bytes_read(in, &point.time, sizeof(int64));
	return point;
}

Datum
windowing_time_weighted_avg(PG_FUNCTION_ARGS)
{
	return report_misplaced(MEASURE_MEAN);
}

Datum
windowing_time_integral(PG_FUNCTION_ARGS)
{
	return report_misplaced(MEASURE_AREA);
}

Datum
windowing_last_known(PG_FUNCTION_ARGS)
{
	return report_misplaced(MEASURE_LAST);
}

Datum
windowing_counter_increase(PG_FUNCTION_ARGS)
{
	return report_misplaced(MEASURE_RISE);
}
