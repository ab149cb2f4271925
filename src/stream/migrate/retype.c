/*
 * retype.c
 *		Lets a view follow a change of type in a column that it reads.
 *
 * The server refuses such a change, since the view's stored query has chosen its functions by the old
 * type. So beforehand the query is turned back into text, and the view's dependency on the column is
 * removed. Afterwards the text is parsed again, which also records the dependency anew.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/relation.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/indexing.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_rewrite.h"
#include "catalog/pg_type.h"
#include "commands/tablecmds.h"
#include "commands/view.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/analyze.h"
#include "parser/parser.h"
#include "rewrite/rewriteSupport.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"
#include "utils/syscache.h"

#include "compat.h"
#include "stream/definition/definition.h"
#include "stream/migrate/retype.h"
#include "support/depend.h"

/* A row of pg_depend. */
typedef struct Link
{
	FormData_pg_depend form;
	ItemPointerData place;
} Link;

/* The links from a column to what it depends on, or else to it from what depends on it. */
static List *
links_of(Oid relation, AttrNumber column, bool dependents)
{
	Relation table = table_open(DependRelationId, AccessShareLock);
	AttrNumber first = dependents ? Anum_pg_depend_refclassid : Anum_pg_depend_classid;
	List *links = NIL;
	ScanKeyData keys[3];
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&keys[0], first, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(RelationRelationId));
	ScanKeyInit(&keys[1], (AttrNumber) (first + 1), BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(relation));
	ScanKeyInit(&keys[2], (AttrNumber) (first + 2), BTEqualStrategyNumber, F_INT4EQ,
				Int32GetDatum(column));
	scan = systable_beginscan(table, dependents ? DependReferenceIndexId : DependDependerIndexId,
							  true, NULL, lengthof(keys), keys);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		Link *link = palloc(sizeof(Link));

		memcpy(&link->form, GETSTRUCT(tuple), offsetof(FormData_pg_depend, deptype) + 1);
		link->place = tuple->t_self;
		links = lappend(links, link);
	}
	systable_endscan(scan);
	table_close(table, AccessShareLock);
	return links;
}

static void
delete_link(Link *link)
{
	Relation table = table_open(DependRelationId, RowExclusiveLock);

	CatalogTupleDelete(table, &link->place);
	table_close(table, RowExclusiveLock);
	CommandCounterIncrement();
}

/* The view whose query a rule is, or InvalidOid. */
Oid
retype_view_of_rule(Oid rule)
{
	Relation rules = table_open(RewriteRelationId, AccessShareLock);
	HeapTuple tuple = get_catalog_object_by_oid(rules, Anum_pg_rewrite_oid, rule);
	Oid view = InvalidOid;

	if (tuple != NULL &&
		namestrcmp(&((Form_pg_rewrite) GETSTRUCT(tuple))->rulename, ViewSelectRuleName) == 0)
		view = ((Form_pg_rewrite) GETSTRUCT(tuple))->ev_class;
	table_close(rules, AccessShareLock);
	return get_rel_relkind(view) == RELKIND_VIEW ? view : InvalidOid;
}

static Oid
view_of(const Link *link)
{
	return link->form.classid == RewriteRelationId ? retype_view_of_rule(link->form.objid)
												   : InvalidOid;
}

/* The views that name a column. */
List *
retype_find_views(Oid table, AttrNumber column)
{
	List *views = NIL;
	ListCell *lc;

	foreach(lc, links_of(table, column, true))
	{
		Oid view = view_of(lfirst(lc));

		if (OidIsValid(view))
			views = list_append_unique_oid(views, view);
	}
	return views;
}

/* The caller must replace or drop the view before the command ends. */
void
retype_release_column(Oid view, Oid table, AttrNumber column)
{
	ListCell *lc;

	foreach(lc, links_of(table, column, true))
	{
		if (view_of(lfirst(lc)) == view)
			delete_link(lfirst(lc));
	}
}

static void
name_columns(Query *query, TupleDesc columns)
{
	for (int i = 0; i < columns->natts; i++)
		list_nth_node(TargetEntry, query->targetList, i)->resname =
			pstrdup(NameStr(TupleDescAttr(columns, i)->attname));
}

/* A view's query as the parser would give it, with the names that its columns have now. */
Query *
retype_view_query(Oid view)
{
	TupleDesc columns;
	Query *query = definition_view_query(view, &columns);

	compat_forget_old_and_new(query);
	name_columns(query, columns);
	return query;
}

/*
 * The casts that the parser added would be written out as if the user had. coalesce(small, 0) would
 * then go on casting its column to integer, when that has become a bigint.
 */
static Node *
without_implicit_casts(Node *node, void *context)
{
	if (node == NULL)
		return NULL;
	if (IsA(node, Query))
		return (Node *) query_tree_mutator((Query *) node, without_implicit_casts, context,
										   QTW_IGNORE_JOINALIASES);
	return expression_tree_mutator(strip_implicit_coercions(node), without_implicit_casts, context);
}

/* Under these settings, a constant that is written and read again stays the same. */
static Identity
use_plain_settings(void)
{
	Identity caller = sql_become(GetUserId());

	sql_set("DateStyle", "ISO");
	sql_set("IntervalStyle", "postgres");
	sql_set("extra_float_digits", "3");
	sql_set("standard_conforming_strings", "on");
	sql_set("transform_null_equals", "off");
	sql_set("array_nulls", "on");
	return caller;
}

char *
retype_query_text(Query *query)
{
	Identity caller = use_plain_settings();
	char *text = pg_get_querydef((Query *) without_implicit_casts((Node *) query, NULL), false);

	sql_return_to(caller);
	return text;
}

/* A position in our text would point at a wrong place in the user's command. */
static void
hide_position(void *text)
{
	if (geterrposition() > 0)
	{
		internalerrposition(geterrposition());
		internalerrquery(text);
		errposition(0);
	}
}

/* Call this as the role whose query it is: parsing may run the checks of a domain. */
Query *
retype_parse(const char *text)
{
	ErrorContextCallback context = {error_context_stack, hide_position, unconstify(char *, text)};
	Identity caller = use_plain_settings();
	Query *query;

	error_context_stack = &context;
	query = parse_analyze_fixedparams(linitial(raw_parser(text, RAW_PARSE_DEFAULT)), text, NULL, 0,
									  NULL);
	error_context_stack = context.previous;
	sql_return_to(caller);
	return query;
}

/* As the server refuses for a table's column. */
static void
refuse_dependents(Relation view, AttrNumber column)
{
	List *links = links_of(RelationGetRelid(view), column, true);

	if (links != NIL)
	{
		const Link *link = linitial(links);
		ObjectAddress dependent = {link->form.classid, link->form.objid, link->form.objsubid};

		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot change the type of column \"%s\" of view %s",
					   get_attname(RelationGetRelid(view), column, false),
					   sql_relation_name(RelationGetRelid(view))),
				errdetail("It is used by %s.", getObjectDescription(&dependent, false)),
				errhint("Drop that first, and create it again afterwards."));
	}
	find_composite_type_dependencies(view->rd_rel->reltype, view, NULL);
}

/* A view stores no rows, so its catalog entry is all that there is to change. */
static void
set_column_type(Oid view, AttrNumber column, Form_pg_attribute wanted)
{
	Relation attributes = table_open(AttributeRelationId, RowExclusiveLock);
	HeapTuple tuple = SearchSysCacheCopy2(ATTNUM, ObjectIdGetDatum(view), Int16GetDatum(column));
	ObjectAddress self = {RelationRelationId, view, column};
	ObjectAddress type = {TypeRelationId, wanted->atttypid, 0};
	Form_pg_attribute form;
	ListCell *lc;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for attribute %d of relation %u", column, view);
	form = (Form_pg_attribute) GETSTRUCT(tuple);
	if (form->attcollation != wanted->attcollation)
		elog(ERROR, "the collation of attribute %d of relation %u has changed", column, view);
	form->atttypid = wanted->atttypid;
	form->atttypmod = wanted->atttypmod;
	form->attlen = wanted->attlen;
	form->attbyval = wanted->attbyval;
	form->attalign = wanted->attalign;
	form->attstorage = wanted->attstorage;
	CatalogTupleUpdate(attributes, &tuple->t_self, tuple);
	table_close(attributes, RowExclusiveLock);

	foreach(lc, links_of(view, column, false))
	{
		if (((Link *) lfirst(lc))->form.refclassid == TypeRelationId)
			delete_link(lfirst(lc));
	}
	recordDependencyOn(&self, &type, DEPENDENCY_NORMAL);
}

/*
 * Gives a view the query that its old text now stands for. It keeps its OID, and with that its grants,
 * its comments and what depends on its other columns.
 */
void
retype_view(Oid view, const char *text)
{
	Relation relation = relation_open(view, AccessExclusiveLock);
	TupleDesc old = CreateTupleDescCopy(RelationGetDescr(relation));
	Identity caller = sql_become(relation->rd_rel->relowner);
	Query *query = retype_parse(text);
	TupleDesc new = ExecCleanTypeFromTL(query->targetList);

	CheckTableNotInUse(relation, "ALTER VIEW");
	if (new->natts != old->natts)
		elog(ERROR, "the columns of view %u have changed", view);
	for (int i = 0; i < old->natts; i++)
	{
		Form_pg_attribute before = TupleDescAttr(old, i);
		Form_pg_attribute after = TupleDescAttr(new, i);

		if (before->atttypid == after->atttypid && before->atttypmod == after->atttypmod)
			continue;
		refuse_dependents(relation, before->attnum);
		set_column_type(view, before->attnum, after);
	}
	relation_close(relation, NoLock);
	CommandCounterIncrement();

	name_columns(query, old);
	StoreViewQuery(view, query, true);
	CommandCounterIncrement();
	sql_return_to(caller);
}

/* A relation, and then the views that read it, however indirectly. */
List *
retype_views_above(Oid relation)
{
	List *found = list_make1_oid(relation);

	for (int i = 0; i < list_length(found); i++)
	{
		ListCell *lc;

		foreach(lc,
				depend_dependents(RelationRelationId, list_nth_oid(found, i), RewriteRelationId))
		{
			Oid above = retype_view_of_rule(lfirst_oid(lc));

			if (OidIsValid(above))
				found = list_append_unique_oid(found, above);
		}
	}
	return found;
}
