/*
 * formula.c
 *		A user's conditions and projections, between text and parsed trees.
 *
 * What a user wrote never goes into our SQL. It is parsed alone, as one expression that sees
 * nothing but its inputs, and what goes in is the server's rendering of that tree.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "nodes/plannodes.h"
#include "optimizer/optimizer.h"
#include "parser/analyze.h"
#include "parser/parser.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"
#include "utils/syscache.h"

#include "rollup/formula.h"
#include "rollup/sqltext.h"

#define RULE_ALIAS "rule_"
#define PROJECTION_ALIAS "segments_"
#define KEY_ALIAS "keys_"

typedef struct ParsedText
{
	const char *text;
	const char *argument;
	ErrorContextCallback callback;
} ParsedText;

/* An error's position is in the argument, and it is the argument that is wrong, not the call. */
static void
blame_argument(void *context)
{
	ParsedText *parsed = context;
	int position = geterrposition();

	if (position > 0)
	{
		errposition(0);
		internalerrposition(position);
		internalerrquery(parsed->text);
	}
	if (geterrcode() == ERRCODE_SYNTAX_ERROR)
		errcode(ERRCODE_INVALID_PARAMETER_VALUE);
	errcontext("argument %s", parsed->argument);
}

static void
begin_parsing(ParsedText *parsed, const char *text, const char *argument)
{
	*parsed = (ParsedText){text, argument, {error_context_stack, blame_argument, parsed}};
	error_context_stack = &parsed->callback;
}

static void
end_parsing(ParsedText *parsed)
{
	error_context_stack = parsed->callback.previous;
}

/* Parses one SELECT. The result's stmt_location and stmt_len say where in the text it is. */
Query *
formula_parse_select(const char *text, const char *argument)
{
	ParsedText parsed;
	List *statements;
	Query *query = NULL;

	begin_parsing(&parsed, text, argument);
	statements = raw_parser(text, RAW_PARSE_DEFAULT);
	if (list_length(statements) == 1 && IsA(linitial_node(RawStmt, statements)->stmt, SelectStmt))
		query = parse_analyze_fixedparams(linitial(statements), text, NULL, 0, NULL);
	end_parsing(&parsed);

	if (query == NULL || query->commandType != CMD_SELECT)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("%s must be the name of a table or one SELECT", argument),
				errhint("Leave out INTO and any other statement."));
	return query;
}

/* The one item of a select list that the text must be. */
static ResTarget *
parse_item(const char *text, const char *argument, bool may_have_name)
{
	RawStmt *statement = linitial(raw_parser(text, RAW_PARSE_PLPGSQL_EXPR));
	SelectStmt *select = castNode(SelectStmt, statement->stmt);
	SelectStmt *bare = makeNode(SelectStmt);

	bare->targetList = select->targetList;
	if (!equal(select, bare) || list_length(select->targetList) != 1 ||
		(!may_have_name && linitial_node(ResTarget, select->targetList)->name != NULL))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("\"%s\" is not one expression", text),
				may_have_name ? errhint("Give each item of %s as an element of its own.", argument)
							  : errhint("Write %s as it would stand after WHERE.", argument));
	return linitial(select->targetList);
}

/* Analyses the text as the WHERE clause, or else the select list, of SELECT FROM from. */
static Query *
analyse(const char *text, const char *argument, const char *from, bool is_condition)
{
	RawStmt *statement = linitial(raw_parser(psprintf("SELECT FROM %s", from), RAW_PARSE_DEFAULT));
	SelectStmt *select = castNode(SelectStmt, statement->stmt);
	ParseState *state = make_parsestate(NULL);
	ParsedText parsed;
	ResTarget *item;
	Query *query;

	begin_parsing(&parsed, text, argument);
	item = parse_item(text, argument, !is_condition);
	if (is_condition)
		select->whereClause = item->val;
	else
		select->targetList = list_make1(item);

	/*
	 * Not parse_analyze_fixedparams. Its hook lets pg_stat_statements cut the constants out of the
	 * text by their positions, and those of "from" are positions in another text.
	 */
	state->p_sourcetext = text;
	query = transformTopLevelStmt(state, statement);
	free_parsestate(state);
	end_parsing(&parsed);

	if (contain_volatile_functions((Node *) query->targetList) ||
		contain_volatile_functions(query->jointree->quals))
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("%s must not call a volatile function", argument),
			errhint(
				"If the function's result follows from its arguments, declare it STABLE or IMMUTABLE."));
	return query;
}

/* An expression over the one relation of a query, as text. */
char *
formula_render(Query *query, Node *expression)
{
	PlannedStmt *scope = makeNode(PlannedStmt);
	int saved = rollup_enter_plain_settings();
	char *text;

	scope->rtable = query->rtable;
	text = deparse_expression(
		expression,
		deparse_context_for_plan_tree(
			scope, list_make1(linitial_node(RangeTblEntry, query->rtable)->eref->aliasname)),
		false, false);
	rollup_leave_plain_settings(saved);
	return text;
}

/* Under our settings nothing can take the place of a built-in function, whatever its arguments. */
static bool
needs_exact_arguments(Node *node)
{
	switch (nodeTag(node))
	{
		case T_FuncExpr:
			return ((FuncExpr *) node)->funcid >= FirstNormalObjectId;
		case T_OpExpr:
		case T_DistinctExpr:
		case T_NullIfExpr:
			return ((OpExpr *) node)->opno >= FirstNormalObjectId;
		case T_ScalarArrayOpExpr:
			return ((ScalarArrayOpExpr *) node)->opno >= FirstNormalObjectId;
		case T_Aggref:
		case T_WindowFunc:
		case T_RowCompareExpr:
			return true;
		default:
			return false;
	}
}

/*
 * A cast that the parser added would be written out as if the user had, and would then stay when its
 * column is widened: coalesce(zone, 0) would go on making an integer of a bigint.
 */
static Node *
without_added_casts(Node *node, void *context)
{
	if (node == NULL)
		return NULL;
	if (IsA(node, Query))
		return (Node *) query_tree_mutator((Query *) node, without_added_casts, context,
										   QTW_IGNORE_JOINALIASES);
	node = strip_implicit_coercions(node);
	return needs_exact_arguments(node)
			   ? node
			   : expression_tree_mutator(node, without_added_casts, context);
}

static void
add_expression(Formula *formula, Query *query, Node *expression)
{
	formula->expressions =
		lappend(formula->expressions, formula_render(query, without_added_casts(expression, NULL)));
	formula->with_casts = lappend(formula->with_casts, formula_render(query, expression));
}

/* A condition on the columns of one FROM item. */
char *
formula_condition(const char *text, const char *argument, const char *from, Node **tree)
{
	Query *query = analyse(text, argument, from, true);

	*tree = query->jointree->quals;
	return formula_render(query, without_added_casts(*tree, NULL));
}

/* A FROM item with the formula's inputs, which have these values. */
static char *
inputs_sql(const Formula *formula, List *arguments)
{
	return psprintf("(SELECT %s) %s",
					sql_join(sql_pairs("%s AS %s", arguments, sql_quoted(formula->inputs))),
					quote_identifier(formula->alias));
}

static List *
typed_nulls(List *columns)
{
	List *nulls = NIL;
	ListCell *lc;

	foreach(lc, columns)
		nulls = lappend(nulls, psprintf("NULL::%s", sql_type(((Column *) lfirst(lc))->type)));
	return nulls;
}

/* Does an expression read the input of this name, alone or with the whole row? */
static bool
reads_input(const Formula *formula, Node *expression, const char *name)
{
	ListCell *lc;

	foreach(lc, pull_vars_of_level(expression, 0))
	{
		int number = lfirst_node(Var, lc)->varattno;

		if (number <= 0 || strcmp(list_nth(formula->inputs, number - 1), name) == 0)
			return true;
	}
	return false;
}

/* A view evaluates such a rule for every inactive span, which is too often for a subquery. */
static bool
ignores_total(const Formula *rule, Node *expression)
{
	return !rule->has_subquery && !reads_input(rule, expression, "total_count") &&
		   !reads_input(rule, expression, "total_weight");
}

static bool
is_user_function(Oid function, void *context)
{
	HeapTuple tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
	Oid owner;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for function %u", function);
	owner = ((Form_pg_proc) GETSTRUCT(tuple))->proowner;
	ReleaseSysCache(tuple);
	return !superuser_arg(owner);
}

/* Could making a value of this type run the check of a domain? */
static bool
may_have_checks(Oid type)
{
	Oid element = get_element_type(type);
	char kind = get_typtype(OidIsValid(element) ? element : type);

	return type >= FirstNormalObjectId && kind != TYPTYPE_BASE && kind != TYPTYPE_ENUM;
}

static bool
has_user_code(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if ((IsA(node, Const) || IsA(node, CoerceToDomain) || IsA(node, CoerceViaIO) ||
		 IsA(node, FuncExpr)) &&
		may_have_checks(exprType(node)))
		return true;
	return check_functions_in_node(node, is_user_function, NULL) ||
		   expression_tree_walker(node, has_user_code, NULL);
}

/* Refuses a key that would hide what a rule must see. */
void
formula_check_key(List *key)
{
	static const char *const taken[] = {"active_count", "total_count", "active_weight",
										"total_weight"};

	for (size_t i = 0; i < lengthof(taken); i++)
	{
		if (column_find(key, taken[i]) != NULL)
			ereport(ERROR, errcode(ERRCODE_DUPLICATE_COLUMN),
					errmsg("a roll-up's key cannot be named %s", taken[i]),
					errdetail("A rule has that name for something else."),
					errhint("Give it another name with AS."));
	}
}

/* A condition on the counts, the key and the weights. It keeps the weights only if it reads one. */
Formula *
formula_rule(const char *text, List *key)
{
	Formula *rule = palloc0(sizeof(Formula));
	List *nulls = list_concat(list_make2("NULL::bigint", "NULL::bigint"), typed_nulls(key));
	int without_weights = list_length(nulls);
	Query *query;
	Node *condition;

	rule->alias = "counts";
	rule->inputs = list_concat(list_make2("active_count", "total_count"), columns_names(key));

	/* A key can have such a name from 0.1.0, or from a rename. */
	rule->has_weights =
		column_find(key, "active_weight") == NULL && column_find(key, "total_weight") == NULL;
	if (rule->has_weights)
	{
		rule->inputs = list_concat(rule->inputs, list_make2("active_weight", "total_weight"));
		nulls = list_concat(nulls, list_make2("NULL::numeric", "NULL::numeric"));
	}

	query = analyse(text, "rule", inputs_sql(rule, nulls), true);
	condition = query->jointree->quals;
	add_expression(rule, query, condition);
	rule->has_subquery = query->hasSubLinks;
	rule->has_user_code = has_user_code(condition, NULL);
	rule->ignores_total = ignores_total(rule, condition);
	rule->has_weights &= reads_input(rule, condition, "active_weight") ||
						 reads_input(rule, condition, "total_weight");
	if (!rule->has_weights)
		rule->inputs = list_truncate(rule->inputs, without_weights);
	return rule;
}

/* What messages call a list of items, and one of them. */
typedef struct ItemWords
{
	const char *argument;
	const char *item;
	const char *alias;
} ItemWords;

/* Select-list items over some columns. *results gets a Column, without a number, for each. */
static Formula *
select_items(List *items, List *inputs, ItemWords words, List **results)
{
	Formula *formula = palloc0(sizeof(Formula));
	ListCell *lc;
	char *from;

	formula->alias = words.alias;
	formula->inputs = columns_names(inputs);
	from = inputs_sql(formula, typed_nulls(inputs));
	*results = NIL;

	foreach(lc, items)
	{
		char *item = lfirst(lc);
		Query *query = analyse(column_find(inputs, item) ? quote_identifier(item) : item,
							   words.argument, from, false);
		Column *result = palloc(sizeof(Column));
		TargetEntry *target;

		if (list_length(query->targetList) != 1 || query->hasAggs || query->hasWindowFuncs ||
			query->hasTargetSRFs)
			ereport(
				ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("%s \"%s\" must be one value for each row of the child", words.item, item),
				errhint("Leave out aggregates, window functions, set-returning functions and *."));
		target = linitial(query->targetList);
		if (strcmp(target->resname, "?column?") == 0)
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("%s \"%s\" has no name", words.item, item),
					errhint("Give it one with AS."));
		*result = (Column){target->resname, quote_identifier(target->resname), InvalidAttrNumber,
						   exprType((Node *) target->expr)};
		column_check_sortable(result->name, result->type, words.argument);

		*results = lappend(*results, result);
		formula->names = lappend(formula->names, target->resname);
		add_expression(formula, query, (Node *) target->expr);
		formula->has_subquery |= query->hasSubLinks;
	}
	return formula;
}

/* Select-list items over a child's segments. */
Formula *
formula_projection(List *items, List *segments)
{
	List *results;

	return select_items(items, segments, (ItemWords){"segments", "segment", "child"}, &results);
}

/* Select-list items over a recording's parents. *key gets their names and types. */
Formula *
formula_key(List *items, List *parents, List **key)
{
	return select_items(items, parents, (ItemWords){"key", "key", "parents"}, key);
}

/* A FROM item that applies the formula to these arguments. */
char *
formula_sql(const Formula *formula, List *arguments, List *outputs, const char *alias)
{
	return psprintf("LATERAL (SELECT %s FROM %s) %s",
					sql_join(sql_pairs("%s AS %s", formula->expressions, outputs)),
					inputs_sql(formula, arguments), alias);
}

/* The reverse of formula_sql(). NULL if the query has another form. */
Formula *
formula_from_query(Query *query)
{
	Formula *formula = palloc0(sizeof(Formula));
	RangeTblEntry *inputs = linitial(query->rtable);
	ListCell *lc;

	if (inputs->rtekind != RTE_SUBQUERY || query->hasWindowFuncs || query->cteList != NIL)
		return NULL;
	formula->alias = inputs->eref->aliasname;
	formula->has_subquery = query->hasSubLinks;
	foreach(lc, inputs->eref->colnames)
		formula->inputs = lappend(formula->inputs, strVal(lfirst(lc)));
	foreach(lc, formula->inputs)
	{
		if (reads_input(formula, (Node *) query->targetList, lfirst(lc)))
			formula->inputs_read = bms_add_member(formula->inputs_read, foreach_current_index(lc));
	}
	formula->ignores_total = ignores_total(formula, (Node *) query->targetList);
	foreach(lc, query->targetList)
		add_expression(formula, query, (Node *) lfirst_node(TargetEntry, lc)->expr);
	return formula;
}

bool
formula_equal(const Formula *a, const Formula *b)
{
	if (a == NULL || b == NULL)
		return a == b;
	return strcmp(sql_join(a->with_casts), sql_join(b->with_casts)) == 0;
}

/* A level's formulas are found again in its view by these aliases. */
char *
formula_rule_alias(int height)
{
	return psprintf(RULE_ALIAS "%d", height);
}

char *
formula_projection_alias(int height)
{
	return psprintf(PROJECTION_ALIAS "%d", height);
}

char *
formula_key_alias(int height)
{
	return psprintf(KEY_ALIAS "%d", height);
}

bool
formula_is_alias(const char *alias)
{
	return strncmp(alias, RULE_ALIAS, strlen(RULE_ALIAS)) == 0 ||
		   strncmp(alias, KEY_ALIAS, strlen(KEY_ALIAS)) == 0 ||
		   strncmp(alias, PROJECTION_ALIAS, strlen(PROJECTION_ALIAS)) == 0;
}
