/*
 * tables.c
 *		Lists the relations that a stream's query reads.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "rewrite/rewriteHandler.h"

#include "stream/definition/definition.h"

static bool
collect(Node *node, List **relations)
{
	if (node == NULL)
		return false;
	if (IsA(node, RangeTblEntry))
	{
		const RangeTblEntry *entry = (RangeTblEntry *) node;

		if (entry->rtekind == RTE_RELATION && entry->inFromCl)
			*relations = list_append_unique_oid(*relations, entry->relid);
		return false;
	}
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, collect, relations, QTW_EXAMINE_RTES_BEFORE);
	return expression_tree_walker(node, collect, relations);
}

/* The OIDs of the tables and views that a query names, its subqueries included. */
List *
tables_named_in_query(Query *query)
{
	List *relations = NIL;

	collect((Node *) query, &relations);
	return relations;
}

/* The same, with each view replaced by the tables that it reads. */
List *
tables_behind_query(Query *query)
{
	return tables_named_in_query(linitial(QueryRewrite(copyObject(query))));
}

static bool
reads_one_table(const Definition *branch)
{
	return list_length(tables_named_in_query(branch->query)) <= 1 && branch->joins == NIL;
}

/* In any branch. A table that is joined on time counts as one, as it too is read as it stands. */
bool
definition_has_lookups(const Definition *definition)
{
	return !sources_all(definition, reads_one_table);
}
