/*
 * join_plan.c
 *		Keeps a batch's join from reading all of a joined table.
 *
 * To the planner, a scan of a million rows is cheaper than ten thousand probes of an index. But those probes
 * are for recent rows, whose pages are cached, and their cost does not grow with the table. So where an index
 * has a key of the join, the plan is made for only a few rows.
 *
 * Otherwise the table's scan is limited to the times that the batch needs, which an index on the time or a
 * partition key can serve. Those are parameters. Statistics lag behind a table's newest rows, so of constants
 * the planner would expect no rows at all, and choose a nested loop over them.
 *
 * A batch has no statistics, so the planner expects far too many partners for each key. It would then build
 * a bitmap for each probe, or sort both sides. Those are ruled out where nothing else can depend on them.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/stratnum.h"
#include "access/table.h"
#include "catalog/pg_am.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/typcache.h"

#include "stream/join/join_plan.h"
#include "support/nodes.h"

#define FEW_ROWS 10

/* Finds a table's entry in a copy of a query, by its place among all entries. */
typedef struct JoinedEntrySearch
{
	const RangeTblEntry *wanted; /* NULL to go by "place" */
	int place;
	int seen;
	Query *query;
	int index;
} JoinedEntrySearch;

/* Does an index start with one of these columns? They go by name, as a partition has its own numbers. */
static bool
has_index_on(Oid relid, const List *names)
{
	Relation table = table_open(relid, AccessShareLock);
	bool found = false;
	ListCell *lc;

	foreach(lc, RelationGetIndexList(table))
	{
		Relation index = index_open(lfirst_oid(lc), AccessShareLock);
		AttrNumber first = index->rd_index->indkey.values[0];

		found |= index->rd_index->indisvalid && RelationGetIndexPredicate(index) == NIL &&
				 (index->rd_rel->relam == BTREE_AM_OID || index->rd_rel->relam == HASH_AM_OID) &&
				 first > 0 && list_member(names, makeString(get_attname(relid, first, false)));
		index_close(index, AccessShareLock);
	}
	if (!found && table->rd_rel->relkind == RELKIND_PARTITIONED_TABLE)
	{
		List *partitions = find_inheritance_children(relid, AccessShareLock);

		found = partitions != NIL;
		foreach(lc, partitions)
			found = found && has_index_on(lfirst_oid(lc), names);
	}
	table_close(table, AccessShareLock);
	return found;
}

static Node *
name_of(Oid table, const Var *column)
{
	return (Node *) makeString(get_attname(table, column->varattno, false));
}

/* The joined table's columns that an index should start with: its keys, or else its time. */
static List *
probed_columns(const TimeJoin *join)
{
	Oid table = join->use.table.relid;
	List *names = NIL;
	ListCell *lc;

	foreach(lc, join->use.is_grouped ? NIL : join->keys)
		names = list_append_unique(names, name_of(table, ((JoinKey *) lfirst(lc))->joined));
	return names != NIL ? names : list_make1(name_of(table, join->time));
}

/* NULL if the table has an index that serves. */
static char *
advise_index(const TimeJoin *join)
{
	Oid table = join->use.table.relid;
	List *names = probed_columns(join);
	StringInfoData sql;
	ListCell *lc;

	if (has_index_on(table, names))
		return NULL;
	initStringInfo(&sql);
	appendStringInfo(&sql, "CREATE INDEX ON %s (", sql_relation_name(table));
	foreach(lc, list_append_unique(names, name_of(table, join->time)))
		appendStringInfo(&sql, "%s%s", foreach_current_index(lc) > 0 ? ", " : "",
						 quote_identifier(strVal(lfirst(lc))));
	appendStringInfoChar(&sql, ')');
	return sql.data;
}

/* The CREATE INDEX that each of a stream's joins wants, or NULL if none does. */
char *
join_plan_index_advice(const Definition *definition)
{
	List *given = NIL;
	char *all = NULL;

	for (int i = sources_count_branches(definition); i < list_length(definition->sources); i++)
	{
		char *advice = advise_index(time_joins_of(sources_nth(definition, i)));

		if (advice == NULL || list_member(given, makeString(advice)))
			continue;
		given = lappend(given, makeString(advice));
		all = all != NULL ? psprintf("%s; %s", all, advice) : advice;
	}
	return all;
}

/* Can an index find the source's rows that have a partner's keys? */
bool
join_plan_finds_source_rows(const Definition *definition, const TimeJoin *join)
{
	List *names = NIL;
	ListCell *lc;

	foreach(lc, join->keys)
		names = lappend(names, name_of(definition->source.relid, ((JoinKey *) lfirst(lc))->source));
	return has_index_on(definition->source.relid, names);
}

static bool
find_entry(Node *node, JoinedEntrySearch *search)
{
	ListCell *lc;

	if (node == NULL)
		return false;
	if (!IsA(node, Query))
		return expression_tree_walker(node, find_entry, search);
	foreach(lc, ((Query *) node)->rtable)
	{
		if (search->wanted != NULL ? lfirst(lc) == search->wanted : search->seen == search->place)
		{
			*search = (JoinedEntrySearch){.place = search->seen,
										  .query = (Query *) node,
										  .index = foreach_current_index(lc) + 1};
			return true;
		}
		search->seen++;
	}
	return query_tree_walker((Query *) node, find_entry, search, QTW_IGNORE_JOINALIASES);
}

static JoinedEntrySearch
find_in_copy(const Definition *definition, const TimeJoin *join, Query *copy)
{
	JoinedEntrySearch search = {join->use.table.entry};

	if (!find_entry((Node *) definition->query, &search) || !find_entry((Node *) copy, &search))
		elog(ERROR, "a joined table is not in its query");
	return search;
}

/* Gives a condition to one entry of a FROM clause. */
static Node *
restrict_entry(Node *from, int index, Node *condition)
{
	ListCell *lc;

	if (IsA(from, RangeTblRef) && ((RangeTblRef *) from)->rtindex == index)
		return (Node *) makeFromExpr(list_make1(from), condition);
	if (IsA(from, JoinExpr))
	{
		JoinExpr *join = (JoinExpr *) from;

		join->larg = restrict_entry(join->larg, index, condition);
		join->rarg = restrict_entry(join->rarg, index, condition);
	}
	foreach(lc, IsA(from, FromExpr) ? ((FromExpr *) from)->fromlist : NIL)
		lfirst(lc) = restrict_entry(lfirst(lc), index, condition);
	return from;
}

static Expr *
compare_with_parameter(const TimeJoin *join, int index, StrategyNumber strategy, int number)
{
	Oid type = getBaseType(join->time->vartype);
	Param *bound = makeNode(Param);

	bound->paramkind = PARAM_EXTERN;
	bound->paramid = number;
	bound->paramtype = time_bound_type(join->type);
	bound->paramtypmod = bound->location = -1;
	return make_opclause(
		get_opfamily_member(lookup_type_cache(type, TYPECACHE_BTREE_OPFAMILY)->btree_opf, type,
							bound->paramtype, (int16) strategy),
		BOOLOID, false, (Expr *) var_like(index, join->time->varattno - 1, join->time),
		(Expr *) bound, InvalidOid, InvalidOid);
}

/* The query has a column for each of the table's. */
static void
put_in_place(RangeTblEntry *entry, const Query *query)
{
	*entry = (RangeTblEntry){.type = T_RangeTblEntry,
							 .rtekind = RTE_SUBQUERY,
							 .subquery = copyObject((Query *) query),
							 .eref = entry->eref,
							 .inFromCl = true};
}

/* Is each other table joined on time, by keys that can be hashed? */
static bool
joins_only_by_keys(const Definition *definition)
{
	ListCell *lc;
	ListCell *key;

	foreach(lc, definition->joins)
	{
		const TimeJoin *join = lfirst(lc);

		if (join->keys == NIL || join->use.is_grouped)
			return false;
		foreach(key, join->keys)
		{
			const OpExpr *equality = ((JoinKey *) lfirst(key))->equality;

			if (!op_hashjoinable(equality->opno, exprType(linitial(equality->args))))
				return false;
		}
	}
	return list_length(table_uses_find(definition)) == list_length(definition->joins);
}

/*
 * A definition whose query needs join_plan_parameters. "rows" is the size of a batch, and becomes the
 * size to plan for. "stand_ins" has for each source a query to read instead, or NULL.
 *
 * It may change the planner's settings. The caller takes that back once the query is planned.
 */
const Definition *
join_plan_narrow(const Definition *definition, Query *const *stand_ins, double *rows)
{
	Definition *narrow = palloc(sizeof(Definition));
	List *entries = NIL;
	bool probes_all = true;
	ListCell *lc;

	*narrow = *definition;
	narrow->query = copyObject(definition->query);
	foreach(lc, definition->joins)
	{
		const TimeJoin *join = lfirst(lc);
		JoinedEntrySearch found = find_in_copy(definition, join, narrow->query);
		int first = 2 * foreach_current_index(lc) + 1;

		entries = lappend(entries, rt_fetch(found.index, found.query->rtable));
		if (stand_ins[join->source] == NULL && !join->use.is_grouped &&
			has_index_on(join->use.table.relid, probed_columns(join)))
			continue;
		probes_all = false;
		(void) restrict_entry(
			(Node *) found.query->jointree, found.index,
			(Node *) make_andclause(list_make2(
				compare_with_parameter(join, found.index, BTGreaterEqualStrategyNumber, first),
				compare_with_parameter(join, found.index, BTLessEqualStrategyNumber, first + 1))));
	}

	/* These add entries to the query, so they must wait until all have been found. */
	foreach(lc, entries)
	{
		const TimeJoin *join = list_nth(definition->joins, foreach_current_index(lc));

		if (stand_ins[join->source] != NULL)
			put_in_place(lfirst(lc), stand_ins[join->source]);
	}
	if (joins_only_by_keys(definition))
		sql_set(probes_all ? "enable_bitmapscan" : "enable_mergejoin", "off");
	if (probes_all)
		*rows = Min(*rows, FEW_ROWS);
	return narrow;
}

/* They let all times through. */
ParamListInfo
join_plan_parameters(const Definition *definition)
{
	ParamListInfo parameters = makeParamList(2 * list_length(definition->joins));

	for (int i = 0; i < parameters->numParams; i++)
		parameters->params[i] = (ParamExternData){
			.value = Int64GetDatum(i % 2 == 0 ? TIME_MIN : TIME_MAX),
			.ptype = time_bound_type(((TimeJoin *) list_nth(definition->joins, i / 2))->type)};
	return parameters;
}

void
join_plan_set_times(ParamListInfo parameters, int join, Span times)
{
	ParamExternData *bounds = parameters->params + (ptrdiff_t) join * 2;

	bounds[0].value = Int64GetDatum(times.since);
	bounds[1].value = Int64GetDatum(time_add(times.until, -1));
}
