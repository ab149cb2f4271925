/*
 * level_formulas.c
 *		Finds a roll-up's rule, key and projection again in a view, by their aliases.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "rollup/formula.h"

typedef struct FormulaSearch
{
	const char *alias;
	Query *found;
} FormulaSearch;

/* Looks into no formula, where a user's subquery could have any alias. */
static bool
find_formula(Node *node, void *context)
{
	FormulaSearch *search = context;

	if (node == NULL)
		return false;
	if (IsA(node, Query))
	{
		ListCell *lc;

		foreach(lc, ((Query *) node)->rtable)
		{
			RangeTblEntry *entry = lfirst(lc);
			const char *alias = entry->eref->aliasname;

			if (entry->rtekind != RTE_SUBQUERY)
				continue;
			if (strcmp(alias, search->alias) == 0)
			{
				search->found = entry->subquery;
				return true;
			}
			if (!formula_is_alias(alias) && find_formula((Node *) entry->subquery, search))
				return true;
		}
		return query_tree_walker((Query *) node, find_formula, search, QTW_IGNORE_RT_SUBQUERIES);
	}
	return expression_tree_walker(node, find_formula, search);
}

static void
report_replaced(const Level *level)
{
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("the view of roll-up \"%s\" has been replaced", get_rel_name(level->view)),
			errhint("Drop the roll-up and create it again."));
}

static Formula *
read_formula(const Level *holder, const char *alias, int outputs)
{
	FormulaSearch search = {.alias = alias};
	Formula *formula = NULL;

	if (find_formula((Node *) holder->query, &search) && list_length(search.found->rtable) == 1)
		formula = formula_from_query(search.found);
	if (formula == NULL || list_length(formula->expressions) != outputs)
		report_replaced(holder);
	return formula;
}

/* Takes a level's formulas out of the view of "holder", which is that level or one above it. */
static void
read_formulas(Level *level, const Level *holder)
{
	int inputs = 2 + list_length(level->key);

	level->rule = read_formula(holder, formula_rule_alias(level->height), 1);
	level->rule->has_weights = list_length(level->rule->inputs) == inputs + 2;
	level->projection =
		read_formula(holder, formula_projection_alias(level->height), list_length(level->segments));
	if (level->key_text != NIL)
		level->key_formula =
			read_formula(holder, formula_key_alias(level->height), list_length(level->key));

	if ((list_length(level->rule->inputs) != inputs && !level->rule->has_weights) ||
		list_length(level->projection->inputs) != list_length(level->child->segments) ||
		(level->key_formula != NULL &&
		 list_length(level->key_formula->inputs) != list_length(level->key_inputs)))
		report_replaced(holder);
}

/*
 * Takes the formulas of this level, and of those below it, out of their views. Unlike the text that
 * was given, these have followed every rename since.
 */
void
level_read_formulas(Level *level)
{
	for (; level->child != NULL; level = level->child)
		read_formulas(level, level);
}

/* The same from this level's view alone, which the owners of those below cannot have replaced. */
void
level_read_copied_formulas(Level *top)
{
	for (Level *level = top; level->child != NULL; level = level->child)
		read_formulas(level, top);
}
