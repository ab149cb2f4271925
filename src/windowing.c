/*
 * windowing.c
 *		Module entry: each subsystem installs its settings and hooks here.
 */
#include "postgres.h"

#include "fmgr.h"
#include "utils/guc.h"

#include "alert/alert.h"
#include "query/path.h"
#include "query/start_index.h"
#include "record/conditions.h"
#include "record/settle.h"
#include "rollup/level.h"
#include "rollup/narrow.h"
#include "stream/capture/buffer.h"
#include "stream/capture/delete_header.h"
#include "stream/capture/move.h"
#include "stream/capture/trigger.h"
#include "stream/catalog/stream.h"
#include "stream/ddl/ddl.h"
#include "stream/inspect/live.h"
#include "stream/inspect/policies.h"
#include "stream/migrate/distribute.h"
#include "support/limit.h"
#include "support/pace.h"
#include "support/subplan.h"
#include "worker/worker.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void);

static bool
is_result(Oid table)
{
	return catalog_exists() && catalog_read_definition(table, NULL) != NULL;
}

void
_PG_init(void)
{
	limit_init();
	pace_init();
	subplan_init();
	path_init();
	start_bounds_init(is_result);
	start_order_init();
	capture_init();
	delete_header_init();
	move_init();
	trigger_cache_init();
	ddl_init();
	distribute_init();
	live_plan_init();
	live_scan_init();
	policies_init();
	level_init();
	narrow_init();
	conditions_init();
	settle_init();
	alert_init();
	worker_init();
	MarkGUCPrefixReserved("windowing");
}
