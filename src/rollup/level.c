/*
 * level.c
 *		Reads a recording or a roll-up from its view.
 *
 * There is no catalog. A view says what it is in its WHERE clause, by a call of
 * windowing.recording_of() or windowing.rollup_of(), which are always true. So the description is
 * renamed, dumped, restored and dropped with the view, and the regclass constants in it make the
 * view depend on its child.
 *
 * Anyone can write such a view. A description must therefore never crash us, and is never a reason
 * to use rights other than those of the view's owner.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "access/table.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_rewrite.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "rewrite/rewriteHandler.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "rollup/level.h"
#include "rollup/sqltext.h"
#include "stream/inspect/policies.h"
#include "stream/retain/lasting.h"
#include "support/depend.h"

/* The arguments of windowing.recording_of() */
enum
{
	RECORDING_SPANS,
	RECORDING_KEY,
	RECORDING_PARTITION,
	RECORDING_SEGMENTS,
	RECORDING_PARENTS,
	RECORDING_TAGS,
	RECORDING_ACTIVE,
	RECORDING_DURING,
	RECORDING_CONDITION,

	/* A recording with none of the following has a call without them. */
	RECORDING_WEIGHT,
	RECORDING_SETTLING,
	RECORDING_INACTIVE_WHEN,
	RECORDING_RETIRED_WHEN,
	RECORDING_WHEN_SILENT,
	RECORDING_SILENT_AFTER,
	RECORDING_OPEN_AFTER,
	RECORDING_CLOSE_AFTER
};

/* The arguments of windowing.rollup_of() */
enum
{
	ROLLUP_SPANS,
	ROLLUP_CHILD,
	ROLLUP_KEY,
	ROLLUP_RULE,
	ROLLUP_SEGMENTS,
	ROLLUP_KEY_TEXT, /* a view that 0.1.0 made has none from here on */
	ROLLUP_OPEN_AFTER,
	ROLLUP_CLOSE_AFTER,
	ROLLUP_UNIT
};

LevelAlerts level_alerts;

PG_FUNCTION_INFO_V1(windowing_level_of);

static Level *read_level(Oid view, List *above);

/* Is this a call of the function windowing.name? */
bool
level_is_call(Node *node, const char *name)
{
	Oid function;

	if (node == NULL || !IsA(node, FuncExpr))
		return false;
	function = ((FuncExpr *) node)->funcid;
	return strcmp(get_func_name(function), name) == 0 &&
		   strcmp(get_namespace_name(get_func_namespace(function)), "windowing") == 0;
}

bool
level_has_constant_arguments(FuncExpr *call)
{
	ListCell *lc;

	foreach(lc, call->args)
	{
		Const *argument = lfirst(lc);

		if (!IsA(argument, Const) || argument->constisnull ||
			(type_is_array(argument->consttype) &&
			 array_contains_nulls(DatumGetArrayTypeP(argument->constvalue))))
			return false;
	}
	return true;
}

static Datum
argument(FuncExpr *call, int position)
{
	return list_nth_node(Const, call->args, position)->constvalue;
}

/* The column with this number. Clears *valid if there is none. */
static Column *
numbered_column(List *columns, Datum number, bool *valid)
{
	ListCell *lc;

	foreach(lc, columns)
	{
		if (((Column *) lfirst(lc))->number == DatumGetInt32(number))
			return lfirst(lc);
	}
	*valid = false;
	return NULL;
}

static List *
numbered_columns(List *columns, Datum numbers, bool *valid)
{
	ArrayIterator iterator = array_create_iterator(DatumGetArrayTypeP(numbers), 0, NULL);
	List *result = NIL;
	Datum number;
	bool isnull;

	while (array_iterate(iterator, &number, &isnull))
		result = lappend(result, numbered_column(columns, number, valid));
	return result;
}

/* No argument may be NULL, so the empty text and the empty interval stand for none. */
static const char *
optional_text(FuncExpr *call, int position)
{
	const char *given = TextDatumGetCString(argument(call, position));

	return given[0] != '\0' ? given : NULL;
}

static Interval *
optional_interval(FuncExpr *call, int position)
{
	Interval *interval = DatumGetIntervalP(argument(call, position));

	return interval->time != 0 || interval->day != 0 || interval->month != 0 ? interval : NULL;
}

static bool
read_further_arguments(Level *level, FuncExpr *call, List *columns)
{
	SpanTable *spans = level->spans;
	bool valid = true;
	List *weight = numbered_columns(columns, argument(call, RECORDING_WEIGHT), &valid);
	List *settling = numbered_columns(columns, argument(call, RECORDING_SETTLING), &valid);

	level->inactive_when = optional_text(call, RECORDING_INACTIVE_WHEN);
	level->retired_when = optional_text(call, RECORDING_RETIRED_WHEN);
	level->when_silent = optional_text(call, RECORDING_WHEN_SILENT);
	level->silent_after = optional_interval(call, RECORDING_SILENT_AFTER);
	level->open_after = optional_interval(call, RECORDING_OPEN_AFTER);
	level->close_after = optional_interval(call, RECORDING_CLOSE_AFTER);
	spans->weight = weight != NIL ? linitial(weight) : NULL;
	if (!valid || settling == NIL)
		return valid;
	spans->last_reading = linitial(settling);
	spans->settles_at = llast(settling);
	return spans->active->type == BOOLOID && spans->last_reading->type == BOOLOID &&
		   spans->settles_at->type == get_range_subtype(spans->during->type);
}

static bool
read_recording(Level *level, FuncExpr *call)
{
	SpanTable *spans = palloc0(sizeof(SpanTable));
	bool valid = true;
	List *columns;

	spans->table = DatumGetObjectId(argument(call, RECORDING_SPANS));
	if (get_rel_relkind(spans->table) != RELKIND_RELATION)
		return false;
	columns = columns_of_relation(spans->table);
	spans->name = sql_relation_name(spans->table);
	spans->key = numbered_columns(columns, argument(call, RECORDING_KEY), &valid);
	spans->partition = numbered_columns(columns, argument(call, RECORDING_PARTITION), &valid);
	spans->segments = numbered_columns(columns, argument(call, RECORDING_SEGMENTS), &valid);
	spans->parents = numbered_columns(columns, argument(call, RECORDING_PARENTS), &valid);
	spans->tags = numbered_columns(columns, argument(call, RECORDING_TAGS), &valid);
	spans->active = numbered_column(columns, argument(call, RECORDING_ACTIVE), &valid);
	spans->during = numbered_column(columns, argument(call, RECORDING_DURING), &valid);
	if (!valid || !type_is_range(spans->during->type))
		return false;

	level->spans = spans;
	level->spans_key = spans->key;
	level->rule_text = optional_text(call, RECORDING_CONDITION);
	level->segments_text = columns_names(spans->segments);
	return list_length(call->args) <= RECORDING_WEIGHT ||
		   read_further_arguments(level, call, columns);
}

static bool
read_rollup(Level *level, FuncExpr *call, List *above)
{
	bool valid = true;

	level->child = read_level(DatumGetObjectId(argument(call, ROLLUP_CHILD)), above);
	if (level->child == NULL ||
		level->child->spans->table != DatumGetObjectId(argument(call, ROLLUP_SPANS)))
		return false;

	level->height = level->child->height + 1;
	level->spans = level->child->spans;
	level->key_inputs = numbered_columns(level->spans->parents, argument(call, ROLLUP_KEY), &valid);
	level->spans_key = level->key_inputs;
	level->rule_text = TextDatumGetCString(argument(call, ROLLUP_RULE));
	level->segments_text =
		sql_array_strings(DatumGetArrayTypeP(argument(call, ROLLUP_SEGMENTS)), "segments");
	level->unit = 1;
	if (list_length(call->args) > ROLLUP_UNIT)
	{
		level->key_text =
			sql_array_strings(DatumGetArrayTypeP(argument(call, ROLLUP_KEY_TEXT)), "key");
		level->open_after = optional_interval(call, ROLLUP_OPEN_AFTER);
		level->close_after = optional_interval(call, ROLLUP_CLOSE_AFTER);
		level->unit = DatumGetInt64(argument(call, ROLLUP_UNIT));
	}
	return valid && level->unit > 0;
}

/* Takes as many columns off the front as the model has. */
static List *
take_columns(List **columns, List *model)
{
	List *taken = list_truncate(list_copy(*columns), list_length(model));

	*columns = list_copy_tail(*columns, list_length(model));
	return taken;
}

static bool
is_computed(const Level *level, const Column *column)
{
	return !IsA(list_nth_node(TargetEntry, level->query->targetList, column->number - 1)->expr,
				Var);
}

/*
 * The view's columns are known by position, so that they can be renamed. Tags that were added later come
 * after the window's three, which are the only ones that the view computes.
 */
static bool
assign_columns(Level *level, List *columns)
{
	ListCell *lc;

	level->key =
		take_columns(&columns, level->key_text != NIL ? level->key_text : level->spans_key);
	if (level->key_text != NIL)
		level->spans_key = level->key;
	level->partition = take_columns(&columns, level->spans->partition);
	level->segments = take_columns(&columns, level->segments_text);
	foreach(lc, columns)
	{
		if (is_computed(level, lfirst(lc)))
			level->during = level->during != NULL ? level->during : lfirst(lc);
		else if (level->child == NULL && list_length(level->tags) < list_length(level->spans->tags))
			level->tags = lappend(level->tags, lfirst(lc));
	}
	return level->during != NULL && level->during->type == level->spans->during->type &&
		   (level->child != NULL || list_length(level->tags) == list_length(level->spans->tags));
}

static Level *
read_level(Oid view, List *above)
{
	Level *level = palloc0(sizeof(Level));
	Relation relation;
	List *columns;
	Node *mark;
	bool valid;

	check_stack_depth();
	if (list_member_oid(above, view) || get_rel_relkind(view) != RELKIND_VIEW)
		return NULL;
	relation = try_relation_open(view, AccessShareLock);
	if (relation == NULL)
		return NULL;
	level->view = view;
	level->name = sql_relation_name(view);
	level->owner = relation->rd_rel->relowner;
	level->security_invoker = RelationHasSecurityInvoker(relation);
	level->query = copyObject(get_view_query(relation));
	columns = columns_of(RelationGetDescr(relation));
	relation_close(relation, NoLock);

	mark = level->query->jointree->quals;
	if (level_is_call(mark, "recording_of") && level_has_constant_arguments((FuncExpr *) mark))
		valid = read_recording(level, (FuncExpr *) mark);
	else if (level_is_call(mark, "rollup_of") && level_has_constant_arguments((FuncExpr *) mark))
		valid = read_rollup(level, (FuncExpr *) mark, lappend_oid(above, view));
	else
		valid = false;
	return valid && assign_columns(level, columns) ? level : NULL;
}

/* NULL for any other relation. The views and the spans stay locked. */
Level *
level_try_read(Oid view)
{
	return read_level(view, NIL);
}

Level *
level_read(Oid view)
{
	Level *level = level_try_read(view);

	if (level == NULL)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" is not a recording or a roll-up", sql_relation_label(view)),
				errhint("The view windowing.recordings lists them."));
	return level;
}

/* InvalidOid if the rule has just been dropped. */
static Oid
view_of_rule(Oid rule)
{
	Relation rules = table_open(RewriteRelationId, AccessShareLock);
	HeapTuple tuple = get_catalog_object_by_oid(rules, Anum_pg_rewrite_oid, rule);

	table_close(rules, AccessShareLock);
	return HeapTupleIsValid(tuple) ? ((Form_pg_rewrite) GETSTRUCT(tuple))->ev_class : InvalidOid;
}

/* The child that a view claims to be a roll-up of, or InvalidOid. Leaves nothing locked. */
static Oid
claimed_child(Oid view)
{
	Relation relation =
		get_rel_relkind(view) == RELKIND_VIEW ? try_relation_open(view, AccessShareLock) : NULL;
	Oid child = InvalidOid;
	Node *mark;

	if (relation == NULL)
		return InvalidOid;
	mark = get_view_query(relation)->jointree->quals;
	if (level_is_call(mark, "rollup_of") && level_has_constant_arguments((FuncExpr *) mark))
		child = DatumGetObjectId(argument((FuncExpr *) mark, ROLLUP_CHILD));
	relation_close(relation, AccessShareLock);
	return child;
}

/* The OIDs of all the roll-ups above a level, the highest first. None of them is locked. */
List *
levels_above(Oid view)
{
	List *found = list_make1_oid(view);
	List *above = NIL;

	for (int i = 0; i < list_length(found); i++)
	{
		Oid child = list_nth_oid(found, i);
		ListCell *lc;

		foreach(lc, depend_dependents(RelationRelationId, child, RewriteRelationId))
		{
			Oid other = view_of_rule(lfirst_oid(lc));

			if (!list_member_oid(found, other) && claimed_child(other) == child)
			{
				found = lappend_oid(found, other);
				above = lcons_oid(other, above);
			}
		}
	}
	return above;
}

/* The view's columns that tell one key's timelines from those of another. */
List *
level_timeline_key(const Level *level)
{
	return list_concat_copy(level->key, level->partition);
}

/*
 * recording_of() and rollup_of(). They are in C so that planning a view loads the library, which
 * must then apply the policies of the spans.
 */
Datum
windowing_level_of(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(true);
}

static bool
is_level_on(Oid view, Oid spans)
{
	const Level *level = level_try_read(view);

	return level != NULL && level->spans->table == spans;
}

static WindowColumns
window_columns(Oid view)
{
	const Level *level = level_try_read(view);
	WindowColumns columns = {0};
	ListCell *lc;

	if (level == NULL)
		return columns;
	columns.active = get_attnum(level->spans->table, level->spans->active->name);
	if (level->spans->settles_at != NULL)
		columns.settles_at = get_attnum(level->spans->table, level->spans->settles_at->name);
	foreach(lc, level->spans->segments)
		columns.segments = lappend_int(
			columns.segments, get_attnum(level->spans->table, ((Column *) lfirst(lc))->name));
	return columns;
}

void
level_init(void)
{
	lasting_register(window_columns);
	policies_register_views(is_level_on);
}
