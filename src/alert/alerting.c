/*
 * alerting.c
 *		Finds the levels that keep alerts, and reads and writes how far each has come.
 *
 * As with the levels themselves, there is no catalog. A level's progress table has the constraint
 *
 *		CHECK (windowing.alerts_of(spans, view, height, alerts, said, cohorts, settings, is_on))
 *
 * which is always true. So the description follows renames, even a dump of the schema alone has it, and
 * pg_depend leads to it from each of those relations. Anyone can write such a constraint, so it counts only
 * on a table of our own.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/catcache.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "alert/alerting.h"
#include "rollup/sqltext.h"
#include "stream/catalog/stream.h"
#include "support/depend.h"
#include "support/table.h"

#define MARK "alerts_of"

/* The arguments of windowing.alerts_of() */
enum
{
	MARK_SPANS,
	MARK_VIEW,
	MARK_HEIGHT,
	MARK_ALERTS,
	MARK_SAID,
	MARK_COHORTS,
	MARK_SETTINGS,
	MARK_IS_ON
};

/* As in ALERT_PROGRESS_COLUMNS. */
enum
{
	STORED_VERSION,
	STORED_LAST_ALERT_ID,
	STORED_LAST_WINDOW_ID,
	STORED_DUE,
	STORED_BEHIND_SINCE,
	STORED_COUNTED_SINCE,
	STORED_RETRY_AT,
	STORED_TRIMMED_AT,
	STORED_ERROR,
	STORED_WIDTH
};

static char *
relation_literal(Oid relation)
{
	return quote_literal_cstr(OidIsValid(relation) ? sql_relation_name(relation) : "-");
}

/* The condition for the progress table's constraint. */
char *
alerting_description(const Alerting *alerting)
{
	return psprintf(
		"windowing." MARK "(%s, %s, %d, %s, %s, %s, %s, %s)", relation_literal(alerting->spans),
		relation_literal(alerting->view), alerting->height, relation_literal(alerting->alerts),
		relation_literal(alerting->said), relation_literal(alerting->cohorts),
		quote_literal_cstr(OidOutputFunctionCall(F_ARRAY_OUT, sql_text_array(alerting->settings))),
		alerting->is_on ? "true" : "false");
}

static Datum
argument(const FuncExpr *call, int position)
{
	return list_nth_node(Const, call->args, position)->constvalue;
}

/* A dump may be restored by another superuser than the one who owned the extension. */
static bool
is_ours(Oid table)
{
	Oid owner = relation_owner(table);

	return get_rel_namespace(table) == get_namespace_oid("windowing", false) &&
		   (owner == catalog_owner() || superuser_arg(owner));
}

/* NULL for any other constraint. */
static Alerting *
read_description(Oid constraint)
{
	HeapTuple tuple = SearchSysCache1(CONSTROID, ObjectIdGetDatum(constraint));
	FuncExpr *call = NULL;
	Alerting *alerting;
	bool isnull;
	Oid table;

	if (!HeapTupleIsValid(tuple))
		return NULL;
	table = ((Form_pg_constraint) GETSTRUCT(tuple))->conrelid;
	if (((Form_pg_constraint) GETSTRUCT(tuple))->contype == CONSTRAINT_CHECK && is_ours(table))
		call = stringToNode(TextDatumGetCString(
			SysCacheGetAttr(CONSTROID, tuple, Anum_pg_constraint_conbin, &isnull)));
	ReleaseSysCache(tuple);
	if (call == NULL || !level_is_call((Node *) call, MARK) || !level_has_constant_arguments(call))
		return NULL;

	alerting = palloc(sizeof(Alerting));
	*alerting = (Alerting){.spans = DatumGetObjectId(argument(call, MARK_SPANS)),
						   .view = DatumGetObjectId(argument(call, MARK_VIEW)),
						   .height = DatumGetInt32(argument(call, MARK_HEIGHT)),
						   .alerts = DatumGetObjectId(argument(call, MARK_ALERTS)),
						   .said = DatumGetObjectId(argument(call, MARK_SAID)),
						   .cohorts = DatumGetObjectId(argument(call, MARK_COHORTS)),
						   .progress = table,
						   .is_on = DatumGetBool(argument(call, MARK_IS_ON)),
						   .constraint = constraint,
						   .settings = sql_array_strings(
							   DatumGetArrayTypeP(argument(call, MARK_SETTINGS)), "settings")};
	return alerting;
}

static int
compare_heights(const ListCell *a, const ListCell *b)
{
	const Alerting *left = lfirst(a);
	const Alerting *right = lfirst(b);

	if (left->height != right->height)
		return left->height < right->height ? -1 : 1;
	return (left->view > right->view) - (left->view < right->view);
}

/* Those whose descriptions name an object, the lowest level first. This locks none of them. */
static List *
find_by(Oid catalog, Oid object)
{
	List *found = NIL;
	ListCell *lc;

	foreach(lc, depend_dependents(catalog, object, ConstraintRelationId))
	{
		Alerting *alerting = read_description(lfirst_oid(lc));

		if (alerting != NULL)
			found = lappend(found, alerting);
	}
	list_sort(found, compare_heights);
	return found;
}

/* Those of a recording and of its roll-ups, the lowest level first. */
List *
alerting_list(Oid spans)
{
	return find_by(RelationRelationId, spans);
}

List *
alerting_list_all(void)
{
	CatCList *functions = SearchSysCacheList1(PROCNAMEARGSNSP, CStringGetDatum(MARK));
	Oid schema = get_namespace_oid("windowing", true);
	Oid mark = InvalidOid;

	for (int i = 0; i < functions->n_members; i++)
	{
		Form_pg_proc function = (Form_pg_proc) GETSTRUCT(&functions->members[i]->tuple);

		if (function->pronamespace == schema)
			mark = function->oid;
	}
	ReleaseSysCacheList(functions);
	return OidIsValid(mark) ? find_by(ProcedureRelationId, mark) : NIL;
}

/* NULL if the level has no table of alerts. */
Alerting *
alerting_find(Oid view)
{
	ListCell *lc;

	foreach(lc, find_by(RelationRelationId, view))
	{
		if (((Alerting *) lfirst(lc))->view == view)
			return lfirst(lc);
	}
	return NULL;
}

/*
 * Keeps all others from writing a level's alerts, or changing the level, until the transaction ends.
 * Returns false if they are gone, or are busy and "wait" is false.
 */
bool
alerting_lock(const Alerting *alerting, bool wait)
{
	if (wait)
	{
		LockRelationOid(alerting->view, ALERTING_LOCK);
		LockRelationOid(alerting->progress, RowExclusiveLock);
	}
	else if (!ConditionalLockRelationOid(alerting->view, ALERTING_LOCK) ||
			 !ConditionalLockRelationOid(alerting->progress, RowExclusiveLock))
		return false;
	return SearchSysCacheExists1(RELOID, ObjectIdGetDatum(alerting->progress));
}

/*
 * Goes on as the level's owner, until sql_return_to. Nothing in the owner's schemas may take the place of what
 * our queries name, so the owner's search path is only put in *path.
 */
Identity
alerting_become_owner(const Alerting *alerting, const char **path)
{
	Identity caller = sql_become(relation_owner(alerting->view));

	stream_apply_settings(&(Stream){.settings = alerting->settings});
	*path = pstrdup(namespace_search_path);
	sql_set("search_path", "pg_catalog, pg_temp");
	return caller;
}

static AlertProgress
deform_progress(TupleTableSlot *row)
{
	const Datum *values = row->tts_values;

	slot_getallattrs(row);
	return (AlertProgress){
		DatumGetInt64(values[STORED_VERSION]),
		DatumGetInt64(values[STORED_LAST_ALERT_ID]),
		DatumGetInt64(values[STORED_LAST_WINDOW_ID]),
		DatumGetInt64(values[STORED_DUE]),
		DatumGetInt64(values[STORED_BEHIND_SINCE]),
		DatumGetInt64(values[STORED_COUNTED_SINCE]),
		DatumGetTimestampTz(values[STORED_RETRY_AT]),
		DatumGetTimestampTz(values[STORED_TRIMMED_AT]),
		row->tts_isnull[STORED_ERROR] ? NULL : TextDatumGetCString(values[STORED_ERROR]),
		row->tts_tid};
}

/* A NULL snapshot reads what is committed now. Without a row, the alerts have yet to begin. */
AlertProgress
alerting_read_progress(const Alerting *alerting, Snapshot snapshot)
{
	AlertProgress progress = {.version = -1,
							  .due = TIME_MAX,
							  .behind_since = TIME_MAX,
							  .counted_since = TIME_MAX,
							  .trimmed_at = DT_NOBEGIN};
	Table table = table_begin(alerting->progress, false);
	Snapshot seen = RegisterSnapshot(snapshot != NULL ? snapshot : GetLatestSnapshot());
	TableScanDesc scan = table_beginscan(table.relation, seen, 0, NULL);
	TupleTableSlot *row = table_slot_create(table.relation, NULL);

	if (table_scan_getnextslot(scan, ForwardScanDirection, row))
		progress = deform_progress(row);
	ExecDropSingleTupleTableSlot(row);
	table_endscan(scan);
	UnregisterSnapshot(seen);
	table_end(&table);
	return progress;
}

/* After alerts that it cannot see, a transaction would write the same again. */
void
alerting_require_current(const Alerting *alerting)
{
	AlertProgress seen;
	AlertProgress latest;

	if (!IsolationUsesXactSnapshot())
		return;
	seen = alerting_read_progress(alerting, GetTransactionSnapshot());
	latest = alerting_read_progress(alerting, NULL);
	if (memcmp(&seen.place, &latest.place, sizeof(ItemPointerData)) != 0)
		ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("could not serialize access due to concurrent alerts of %s",
					   sql_relation_name(alerting->view)),
				errhint("Retry the transaction, or use READ COMMITTED."));
}

/* The caller has read it under alerting_lock. */
void
alerting_write_progress(const Alerting *alerting, AlertProgress progress)
{
	Datum values[STORED_WIDTH] = {Int64GetDatum(progress.version),
								  Int64GetDatum(progress.last_alert_id),
								  Int64GetDatum(progress.last_window_id),
								  Int64GetDatum(progress.due),
								  Int64GetDatum(progress.behind_since),
								  Int64GetDatum(progress.counted_since),
								  TimestampTzGetDatum(progress.retry_at),
								  TimestampTzGetDatum(progress.trimmed_at),
								  progress.error != NULL ? CStringGetTextDatum(progress.error) : 0};
	bool isnull[STORED_WIDTH] = {[STORED_ERROR] = progress.error == NULL};
	Table table = table_begin(alerting->progress, true);

	table_put(&table, &progress.place, values, isnull);
	table_end(&table);
	CommandCounterIncrement();
}
