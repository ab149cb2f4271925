/*
 * windowing.c
 *		Module entry: each subsystem installs its settings and hooks here.
 */
#include "postgres.h"

#include "fmgr.h"
#include "utils/guc.h"

#include "query/path.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void);

void
_PG_init(void)
{
	path_init();
	MarkGUCPrefixReserved("windowing");
}
