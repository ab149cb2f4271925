/*
 * compat.h
 *		Every difference between the PostgreSQL versions that we build on.
 *
 * The rest of the code is written against the newest version's spelling wherever a macro can
 * provide it.
 */
#ifndef WINDOWING_COMPAT_H
#define WINDOWING_COMPAT_H

#if PG_VERSION_NUM < 150000 || PG_VERSION_NUM >= 190000
#error "windowing needs PostgreSQL 15, 16, 17 or 18"
#endif

#include "catalog/pg_namespace.h"
#include "utils/acl.h"
#include "utils/datetime.h"
#include "utils/rangetypes.h"

#if PG_VERSION_NUM >= 160000
#include "varatt.h"
#endif

/* Before 15.4, a database whose DROP had been interrupted was not marked. */
#include "catalog/pg_database.h"
#ifndef DATCONNLIMIT_INVALID_DB
#define DATCONNLIMIT_INVALID_DB (-2)
#endif

/* Virtual generated columns came with 18. */
#if PG_VERSION_NUM < 180000
#define ATTRIBUTE_GENERATED_VIRTUAL 'v'
#endif

/* Ranges */
#if PG_VERSION_NUM >= 160000
#define compat_make_range(typcache, lower, upper, empty)                                           \
	make_range(typcache, lower, upper, empty, NULL)
#else
#define compat_make_range(typcache, lower, upper, empty) make_range(typcache, lower, upper, empty)
#endif

/*
 * Looks a lower-case name up in timezone_abbreviations, and returns TZ, DTZ, DYNTZ or another
 * token. 18 would try the abbreviations of the session's zone first, which must play no part.
 */
static inline int
compat_decode_zone_abbreviation(char *name, int *offset, pg_tz **rules)
{
#if PG_VERSION_NUM >= 160000
	DateTimeErrorExtra extra;
	int token;
	int error;

#if PG_VERSION_NUM >= 180000
	pg_tz *saved = session_timezone;

	ClearTimeZoneAbbrevCache();
	session_timezone = pg_tzset("GMT");
	PG_TRY();
	{
		error = DecodeTimezoneAbbrev(0, name, &token, offset, rules, &extra);
	}
	PG_FINALLY();
	{
		session_timezone = saved;
		ClearTimeZoneAbbrevCache();
	}
	PG_END_TRY();
#else
	error = DecodeTimezoneAbbrev(0, name, &token, offset, rules, &extra);
#endif
	return error == 0 ? token : UNKNOWN_FIELD;
#else
	return DecodeTimezoneAbbrev(0, name, offset, rules);
#endif
}

/* Infinite intervals came with 17. */
#if PG_VERSION_NUM < 170000
#define INTERVAL_NOT_FINITE(interval) false
#endif

/* Building a range without making it canonical */
#if PG_VERSION_NUM >= 160000
#define compat_range_serialize(typcache, lower, upper, empty)                                      \
	range_serialize(typcache, lower, upper, empty, NULL)
#else
#define compat_range_serialize(typcache, lower, upper, empty)                                      \
	range_serialize(typcache, lower, upper, empty)
#endif

/* From 18, a tuple descriptor keeps a second, compact copy of each attribute. */
#if PG_VERSION_NUM < 180000
#define populate_compact_attribute(tupdesc, index) ((void) 0)
#endif

/* Renamed or added in 16 */
#if PG_VERSION_NUM < 160000
#define object_aclcheck(catalog, object, role, mode)                                               \
	((catalog) == ProcedureRelationId ? pg_proc_aclcheck(object, role, mode)                       \
									  : pg_namespace_aclcheck(object, role, mode))
#define object_ownercheck(catalog, relation, role) pg_class_ownercheck(relation, role)
#define BufFileReadExact(file, target, size)                                                       \
	do                                                                                             \
	{                                                                                              \
		if (BufFileRead(file, target, size) != (size))                                             \
			ereport(ERROR, errcode_for_file_access(), errmsg("could not read temporary file"));    \
	} while (0)
#endif

/* Has this transaction given a relation new files, as TRUNCATE does? */
#if PG_VERSION_NUM >= 160000
#define compat_has_new_storage(relation)                                                           \
	((relation)->rd_firstRelfilelocatorSubid != InvalidSubTransactionId)
#else
#define compat_has_new_storage(relation)                                                           \
	((relation)->rd_firstRelfilenodeSubid != InvalidSubTransactionId)
#endif

/* From 16, one function checks who owns any kind of object. */
#if PG_VERSION_NUM >= 160000
#define compat_owns_schema(schema, role) object_ownercheck(NamespaceRelationId, schema, role)
#else
#define compat_owns_schema(schema, role) pg_namespace_ownercheck(schema, role)
#endif

/* From 16, the planner may promise an aggregate that its input is sorted. Ours never is. */
#if PG_VERSION_NUM >= 160000
#define compat_aggregate_must_sort(aggregate) ((aggregate)->aggpresorted = false)
#else
#define compat_aggregate_must_sort(aggregate) ((void) 0)
#endif

/*
 * From 18, a query keeps its GROUP BY expressions in a range table entry of their own, and refers
 * to them with Vars. The planner simplifies them last, after HAVING has become a list.
 */
#if PG_VERSION_NUM >= 180000
#define compat_ungroup(query, node) flatten_group_exprs(NULL, query, (Node *) (node))
#define COMPAT_SKIP_GROUP_ENTRY QTW_IGNORE_GROUPEXPRS
#define COMPAT_IS_GROUP_ENTRY(entry) ((entry)->rtekind == RTE_GROUP)
#define compat_forget_group_entry(query) ((query)->hasGroupRTE = false)
#define COMPAT_HAVING_IS_LIST_AT_SWAP true
#else
#define compat_ungroup(query, node) ((Node *) (node))
#define COMPAT_SKIP_GROUP_ENTRY 0
#define COMPAT_IS_GROUP_ENTRY(entry) ((void) (entry), false)
#define compat_forget_group_entry(query) ((void) 0)
#define COMPAT_HAVING_IS_LIST_AT_SWAP false
#endif

/* EXPLAIN's header was split in 18. */
#include "commands/explain.h"
#if PG_VERSION_NUM >= 180000
#include "commands/explain_format.h"
#include "commands/explain_state.h"
#endif

/* Whose rights a query's relation is read with. From 16, needs parser/parse_relation.h. */
#if PG_VERSION_NUM >= 160000
#define compat_check_as_user(query, entry, role)                                                   \
	(getRTEPermissionInfo((query)->rteperminfos, entry)->checkAsUser = (role))
#else
#define compat_check_as_user(query, entry, role) ((entry)->checkAsUser = (role))
#endif

/* The same: does an entry stand for a check of rights, and for whose? InvalidOid is the user. */
#if PG_VERSION_NUM >= 160000
#define compat_entry_is_checked(entry) ((entry)->perminfoindex != 0)
#define compat_checked_user(query, entry)                                                          \
	(getRTEPermissionInfo((query)->rteperminfos, entry)->checkAsUser)
#define compat_take_range_table(query, parser)                                                     \
	((query)->rtable = (parser)->p_rtable, (query)->rteperminfos = (parser)->p_rteperminfos)
#define compat_forget_rights(query) ((query)->rteperminfos = NIL)
#else
#define compat_entry_is_checked(entry) ((entry)->requiredPerms != 0)
#define compat_checked_user(query, entry) ((entry)->checkAsUser)
#define compat_take_range_table(query, parser) ((query)->rtable = (parser)->p_rtable)
#define compat_forget_rights(query) ((void) 0)
#endif

/* Before 16, a view's query begins with two unused entries, which change how it is deparsed. */
#if PG_VERSION_NUM >= 160000
#define compat_forget_old_and_new(query) ((void) 0)
#else
#include "rewrite/rewriteManip.h"
#define compat_forget_old_and_new(query)                                                           \
	((query)->rtable = list_copy_tail((query)->rtable, 2), OffsetVarNodes((Node *) (query), -2, 0))
#endif

/* Runs a started query to its end. */
#if PG_VERSION_NUM >= 180000
#define compat_executor_run(query) ExecutorRun(query, ForwardScanDirection, 0)
#else
#define compat_executor_run(query) ExecutorRun(query, ForwardScanDirection, 0, true)
#endif

/* An index scan with conditions and no ordering operators */
#if PG_VERSION_NUM >= 180000
#define compat_index_beginscan(table, index, snapshot, nkeys)                                      \
	index_beginscan(table, index, snapshot, NULL, nkeys, 0)
#else
#define compat_index_beginscan(table, index, snapshot, nkeys)                                      \
	index_beginscan(table, index, snapshot, nkeys, 0)
#endif

/* Enters a new row in its table's indexes, none of which is deferrable. */
#if PG_VERSION_NUM >= 160000
#define compat_insert_index_entries(target, row, estate)                                           \
	((void) ExecInsertIndexTuples(target, row, estate, false, false, NULL, NIL, false))
#else
#define compat_insert_index_entries(target, row, estate)                                           \
	((void) ExecInsertIndexTuples(target, row, estate, false, false, NULL, NIL))
#endif

/* Backend ids became process numbers in 17. These take a LockInstanceData. */
#if PG_VERSION_NUM >= 170000
#define compat_lock_backend(lock) ((lock)->vxid.procNumber)
#define compat_lock_local_xid(lock) ((lock)->vxid.localTransactionId)
#else
#define compat_lock_backend(lock) ((lock)->backend)
#define compat_lock_local_xid(lock) ((lock)->lxid)
#endif

/* From 16, the columns that a query reads of a table are kept apart from its range table. */
#if PG_VERSION_NUM >= 160000
#include "parser/parse_relation.h"
#define compat_selected_columns(query, entry)                                                      \
	(getRTEPermissionInfo((query)->rteperminfos, entry)->selectedCols)
#else
#define compat_selected_columns(query, entry) ((entry)->selectedCols)
#endif

/* Renamed in 16: the status of a backend, counted from 1 */
#if PG_VERSION_NUM < 160000
#define pgstat_get_local_beentry_by_index(index) pgstat_fetch_stat_local_beentry(index)
#endif

/* Does this backend hold a lock in just this mode? */
#if PG_VERSION_NUM >= 170000
#define compat_lock_is_held(tag, mode) LockHeldByMe(tag, mode, false)
#else
#define compat_lock_is_held(tag, mode) LockHeldByMe(tag, mode)
#endif

/* The rising order of an expression, and a scan of a subquery that has no lateral references */
#if PG_VERSION_NUM >= 160000
#define compat_expression_pathkey(root, value, less)                                               \
	build_expression_pathkey(root, value, less, NULL, true)
#define compat_subquery_path(root, rel, path, order)                                               \
	create_subqueryscan_path(root, rel, path, false, order, NULL)
#else
#define compat_expression_pathkey(root, value, less)                                               \
	build_expression_pathkey(root, value, NULL, less, NULL, true)
#define compat_subquery_path(root, rel, path, order)                                               \
	create_subqueryscan_path(root, rel, path, order, NULL)
#endif

/* Renamed in 18. Its values are still those of the B-tree strategies. */
#if PG_VERSION_NUM >= 180000
#define compat_pathkey_direction(key) ((key)->pk_cmptype)
#else
#define compat_pathkey_direction(key) ((key)->pk_strategy)
#endif

#endif /* WINDOWING_COMPAT_H */
