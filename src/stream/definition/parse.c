/*
 * parse.c
 *		From the text that a user typed to the query that a stream stores.
 *
 * The stored query says all that is needed by itself: it has a column for the window and for each
 * key, and names its time, however slidingwindow() was spelled.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"
#include "parser/analyze.h"
#include "parser/parser.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "query/equality.h"
#include "query/not_a_time.h"
#include "stream/definition/definition.h"
#include "support/nodes.h"

/* Makes an error's position point into the stream's query, not into the call that passed it. */
static void
point_into_query(void *text)
{
	int position = geterrposition();

	if (position > 0)
	{
		errposition(0);
		internalerrposition(position);
		internalerrquery(text);
	}
}

static void
refuse(const char *what, const char *hint)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("a stream's query cannot have %s", what), errhint("%s", hint));
}

static RawStmt *
parse_select(const char *text)
{
	List *statements = raw_parser(text, RAW_PARSE_DEFAULT);
	RawStmt *statement = list_length(statements) == 1 ? linitial(statements) : NULL;
	SelectStmt *select;

	if (statement == NULL || !IsA(statement->stmt, SelectStmt) ||
		((SelectStmt *) statement->stmt)->intoClause != NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("a stream's query must be one SELECT"),
				errhint("Pass a SELECT with a window in its GROUP BY, and no INTO."));

	select = (SelectStmt *) statement->stmt;
	if (select->op != SETOP_NONE)
		refuse(
			"UNION, INTERSECT or EXCEPT",
			"Put a UNION ALL of the tables in FROM, and group its rows. Or create a stream for each part, and combine their results in a view.");
	if (select->limitCount != NULL || select->limitOffset != NULL)
		refuse("LIMIT or OFFSET", "For a top N, create a view that ranks the stream's result.");
	if (select->distinctClause != NIL)
		refuse("DISTINCT",
			   "Each window and key has one row already. Put DISTINCT in a view on the result.");
	return statement;
}

/* The server's error does not say that an alias in GROUP BY may have lost to a column. */
static void
hint_at_aliases(void *statement)
{
	SelectStmt *select = (SelectStmt *) ((RawStmt *) statement)->stmt;
	ListCell *item;
	ListCell *lc;

	foreach(item, geterrcode() == ERRCODE_GROUPING_ERROR ? select->groupClause : NIL)
	{
		List *name = IsA(lfirst(item), ColumnRef) ? lfirst_node(ColumnRef, item)->fields : NIL;

		foreach(lc,
				list_length(name) == 1 && IsA(linitial(name), String) ? select->targetList : NIL)
		{
			const char *alias = lfirst_node(ResTarget, lc)->name;

			if (alias != NULL && strcmp(alias, strVal(linitial(name))) == 0)
			{
				errhint(
					"If the source has a column \"%s\", GROUP BY means that. Write GROUP BY %d instead.",
					alias, foreach_current_index(lc) + 1);
				return;
			}
		}
	}
}

static Query *
analyse(RawStmt *statement, const char *text)
{
	ErrorContextCallback context = {error_context_stack, hint_at_aliases, statement};
	Query *query;

	error_context_stack = &context;
	query = parse_analyze_fixedparams(copyObject(statement), text, NULL, 0, NULL);
	error_context_stack = context.previous;

	(void) not_a_time_refuse((Node *) query, NULL);
	if (query->hasWindowFuncs)
		refuse("OVER",
			   "Put it in a view on the result. For a moving aggregate, group by slidingwindow().");
	if (query->groupingSets != NIL)
		refuse("grouping sets",
			   "Group by the finest keys, and roll the result up in a view or another stream.");
	if (query->hasModifyingCTE)
		refuse("INSERT, UPDATE or DELETE", "Put a trigger on the result table instead.");
	if (query->hasRecursive)
		refuse("WITH RECURSIVE", "Put the recursion in a view, and join that as a lookup.");
	return query;
}

/* Takes the ORDER BY out of a statement. A stream's result is a table, so it has no order. */
static List *
take_order_by(RawStmt *statement)
{
	SelectStmt *select = (SelectStmt *) statement->stmt;
	List *order_by = select->sortClause;

	select->sortClause = NIL;
	return order_by;
}

/* USING also sets the equality that GROUP BY uses, and a stream's indexes know only the default. */
static void
check_order_by(RawStmt *statement, List *order_by, const char *text)
{
	bool has_using = false;
	ListCell *lc;

	foreach(lc, order_by)
		has_using |= lfirst_node(SortBy, lc)->sortby_dir == SORTBY_USING;
	if (!has_using)
		return;

	statement = copyObject(statement);
	((SelectStmt *) statement->stmt)->sortClause = order_by;
	if (!equality_is_usual(analyse(statement, text)))
		refuse(
			"an ORDER BY ... USING that changes which keys are equal",
			"Leave out the ORDER BY, and group by an expression that has the equality you want.");
}

static Const *
constant_argument(const FuncExpr *call, int place)
{
	Const *value =
		(Const *) eval_const_expressions(NULL, list_nth(spec_expand_arguments(call), place));

	if (!IsA(value, Const) || value->constisnull)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("the unit and the lengths of slidingwindow() must be constants, and not null"),
			errhint("Write it as in slidingwindow('ss', 10)."));
	return value;
}

static int64
unit_length(const char *unit)
{
	static const char *const names[] = {"ms", "ss", "mi", "hh", "dd"};
	static const int64 lengths[] = {1000, USECS_PER_SEC, USECS_PER_MINUTE, USECS_PER_HOUR,
									USECS_PER_DAY};

	for (size_t i = 0; i < lengthof(names); i++)
	{
		if (pg_strcasecmp(unit, names[i]) == 0)
			return lengths[i];
	}
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("invalid unit for slidingwindow(): \"%s\"", unit),
			errhint("Use 'ms', 'ss', 'mi', 'hh' or 'dd'."));
	return 0;
}

/* The argument at "place" as a literal of the time's own lengths. "tick" is 0 for an interval. */
static Node *
length_literal(const FuncExpr *call, int place, int64 tick)
{
	int64 unit = unit_length(TextDatumGetCString(constant_argument(call, 0)->constvalue));
	A_Const *literal = makeNode(A_Const);
	TypeCast *cast = makeNode(TypeCast);
	int64 length;

	if (pg_mul_s64_overflow(DatumGetInt64(constant_argument(call, place)->constvalue), unit,
							&length))
		ereport(ERROR, errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE),
				errmsg("a length of slidingwindow() is out of range"),
				errhint("Give a shorter one."));
	if (tick > 0 && length % tick != 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("a length of slidingwindow() is not a whole number of the time's units"),
				errhint("Set time_unit to what 1 stands for in the time column."));

	literal->val.sval = *makeString(tick > 0 ? psprintf(INT64_FORMAT, length / tick)
											 : psprintf(INT64_FORMAT " microseconds", length));
	literal->location = cast->location = -1;
	cast->arg = (Node *) literal;
	cast->typeName = SystemTypeName(tick > 0 ? "int8" : "interval");
	return (Node *) cast;
}

/* The stream's time_column, or else processing_time() from the schema of "call". */
static Node *
time_reference(const FuncExpr *call, const Options *options)
{
	ColumnRef *column = makeNode(ColumnRef);
	char *schema = get_namespace_name(get_func_namespace(call->funcid));
	ListCell *lc;

	if (!option_given(options, OPTION_TIME_COLUMN))
		return (Node *) makeFuncCall(list_make2(makeString(schema), makeString("processing_time")),
									 NIL, COERCE_EXPLICIT_CALL, -1);
	foreach(lc, option_name_parts(TextDatumGetCString(options->values[OPTION_TIME_COLUMN].value)))
		column->fields = lappend(column->fields, makeString(lfirst(lc)));
	column->location = -1;
	return (Node *) column;
}

/* Analyses an expression over a statement's FROM. */
static Node *
analyse_in(RawStmt *statement, Node *expression, const char *text)
{
	RawStmt *probe = copyObject(statement);
	SelectStmt *select = (SelectStmt *) probe->stmt;
	ResTarget *target = makeNode(ResTarget);

	target->val = expression;
	target->location = -1;
	select->targetList = list_make1(target);
	select->groupClause = NIL;
	select->havingClause = NULL;
	return (Node *) linitial_node(TargetEntry, analyse(probe, text)->targetList)->expr;
}

static bool
has_unit_spelling(const WindowKind *kind)
{
	return kind != NULL && kind->has_unit_spelling;
}

static bool
find_sliding_calls(Node *node, List **calls)
{
	if (node == NULL || IsA(node, SelectStmt))
		return false;
	if (IsA(node, FuncCall) &&
		has_unit_spelling(window_kind_named(strVal(llast(((FuncCall *) node)->funcname)))))
		*calls = lappend(*calls, node);
	return raw_expression_tree_walker(node, find_sliding_calls, calls);
}

/* Turns slidingwindow(unit, ...) into slidingwindow(time, ...). */
static void
name_the_time(RawStmt *statement, FuncCall *written, const char *text, const Options *options)
{
	FuncExpr *call = (FuncExpr *) analyse_in(statement, (Node *) written, text);
	Node *first;
	Node *time;
	int64 tick = 0;

	if (!has_unit_spelling(definition_kind_of((Node *) call)))
		return;
	first = linitial(spec_expand_arguments(call));
	time = time_reference(call, options);

	if (exprType(first) != TEXTOID)
	{
		if (option_given(options, OPTION_TIME_COLUMN) &&
			!equal(strip_implicit_coercions(first), analyse_in(statement, time, text)))
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("time_column does not apply to a window that names another time"),
					errhint("It is for slidingwindow(unit, ...). Leave the option out."));
		return;
	}

	if (time_is_integer(time_type_of(exprType(analyse_in(statement, time, text)))))
		tick = option_given(options, OPTION_TIME_UNIT)
				   ? option_microseconds(options, OPTION_TIME_UNIT)
				   : USECS_PER_SEC;
	written->args = list_make3(time, length_literal(call, 1, tick), length_literal(call, 2, tick));
}

/* This may change the window's type, so it comes before the rest of the query is analysed. */
static void
respell_calls(RawStmt *statement, const char *text, const Options *options)
{
	SelectStmt *select = (SelectStmt *) statement->stmt;
	List *clauses = list_make3(select->targetList, select->groupClause, select->havingClause);
	List *calls = NIL;
	ListCell *lc;

	find_sliding_calls((Node *) clauses, &calls);
	foreach(lc, calls)
		name_the_time(statement, lfirst(lc), text, options);
}

typedef struct Written
{
	int location;
	Node *found;
} Written;

static bool
find_written(Node *node, Written *written)
{
	if (node == NULL || IsA(node, SelectStmt))
		return false;
	if ((IsA(node, FuncCall) && ((FuncCall *) node)->location == written->location) ||
		(IsA(node, TypeCast) && ((TypeCast *) node)->location == written->location))
		written->found = node;
	return written->found != NULL || raw_expression_tree_walker(node, find_written, written);
}

static int
location_of(const Bucket *bucket)
{
	const FuncExpr *call = castNode(FuncExpr, bucket->written);

	return call->location < 0 && call->funcformat == COERCE_IMPLICIT_CAST
			   ? location_of(&(Bucket){llast(call->args)})
			   : call->location;
}

/* The call or the cast that is written at a place of the select list or GROUP BY, or NULL. */
static Node *
written_at(const SelectStmt *select, int location)
{
	Written written = {location};

	if (location >= 0)
		(void) find_written((Node *) list_make2(select->targetList, select->groupClause), &written);
	return written.found;
}

/* For to_char(ts, 'YYYY-MM'), date_trunc('month', ts::timestamp). NIL unless the item is such a text. */
static List *
truncation_behind_text(const SelectStmt *select, Expr *item)
{
	const char *unit = bucket_unit_of_text(item);
	const FuncCall *call =
		unit != NULL ? (FuncCall *) written_at(select, ((FuncExpr *) item)->location) : NULL;
	A_Const *name = makeNode(A_Const);
	TypeCast *local = makeNode(TypeCast);

	if (call == NULL || !IsA(call, FuncCall))
		return NIL;
	name->val.sval = *makeString(pstrdup(unit));
	name->location = local->location = -1;
	local->arg = linitial(call->args);
	local->typeName = SystemTypeName("timestamp");
	return list_make1(makeFuncCall(SystemFuncName("date_trunc"), list_make2(name, local),
								   COERCE_EXPLICIT_CALL, -1));
}

/*
 * A label, such as to_char() makes of a bucket, does not lead back to its window. So if GROUP BY has no
 * more than that, it gets the bucket too, which changes no group. Returns whether it has.
 */
static bool
group_by_labelled_bucket(RawStmt *statement, Query *query)
{
	SelectStmt *select = (SelectStmt *) statement->stmt;
	List *groups = (List *) compat_ungroup(
		query, get_sortgrouplist_exprs(query->groupClause, query->targetList));
	List *added = NIL;
	List *truncations = NIL;
	ListCell *lc;

	foreach(lc, groups)
	{
		if (definition_kind_of((Node *) lift_preview(query, lfirst(lc))) != NULL)
			return false;
	}
	foreach(lc, groups)
	{
		Bucket *bucket = bucket_behind_label(lfirst(lc));
		Node *written = bucket != NULL ? written_at(select, location_of(bucket)) : NULL;

		if (written != NULL)
			added = lappend(added, written);
		truncations = list_concat(truncations, truncation_behind_text(select, lfirst(lc)));
	}
	if (added == NIL && truncations != NIL && !definition_has_window(query))
		added = truncations;
	select->groupClause = list_concat(select->groupClause, added);
	return added != NIL;
}

static bool
has_column(const List *targets, const char *name)
{
	ListCell *lc;

	foreach(lc, targets)
	{
		if (strcmp(lfirst_node(TargetEntry, lc)->resname, name) == 0)
			return true;
	}
	return false;
}

static char *
name_for_key(const Query *query, const Expr *key, const List *targets)
{
	const Var *column = (const Var *) key;
	const char *base =
		IsA(key, Var) && column->varattno > 0
			? get_rte_attribute_name(rt_fetch(column->varno, query->rtable), column->varattno)
			: "key";
	char *name = pstrdup(base);

	for (int number = 2; has_column(targets, name); number++)
		name = psprintf("%.*s%d", pg_mbcliplen(base, (int) strlen(base), NAMEDATALEN - 8), base,
						number);
	return name;
}

/* Makes the window and the keys columns of the result, if the select list leaves them out. */
static void
show_groups(Query *query)
{
	const Definition *definition = definition_read(query);
	const WindowSpec *spec = definition->spec;
	const Expr *window = definition->bucket != NULL ? definition->bucket->value : spec->call.item;
	List *shown = NIL;
	List *hidden = NIL;
	ListCell *lc;

	foreach(lc, query->targetList)
	{
		TargetEntry *target = lfirst(lc);
		Expr *expression =
			list_nth_node(TargetEntry, definition->query->targetList, foreach_current_index(lc))
				->expr;

		if (target->resjunk && definition->window_column < 0 && equal(expression, window))
			target->resname = "during";
		else if (target->resjunk && list_member(spec->keys, expression))
			target->resname = name_for_key(definition->query, expression, shown);
		else if (target->resjunk)
		{
			hidden = lappend(hidden, target);
			continue;
		}

		if (has_column(shown, target->resname))
			ereport(ERROR, errcode(ERRCODE_DUPLICATE_COLUMN),
					errmsg("the result would have two columns named \"%s\"", target->resname),
					errhint("Give each column a name of its own with AS."));
		target->resjunk = false;
		shown = lappend(shown, target);
	}

	query->targetList = list_concat(shown, hidden);
	foreach(lc, query->targetList)
		lfirst_node(TargetEntry, lc)->resno = (AttrNumber) (foreach_current_index(lc) + 1);
}

/* Names are looked up as the current user, on the current search path. */
Query *
parse_stream_query(const char *text, const Options *options)
{
	ErrorContextCallback context = {error_context_stack, point_into_query,
									unconstify(char *, text)};
	RawStmt *statement;
	List *order_by;
	Query *query;

	error_context_stack = &context;
	statement = parse_select(text);
	order_by = take_order_by(statement);
	respell_calls(statement, text, options);
	check_order_by(statement, order_by, text);
	query = analyse(statement, text);
	if (group_by_labelled_bucket(statement, query))
		query = analyse(statement, text);
	error_context_stack = context.previous;

	show_groups(query);
	return query;
}
