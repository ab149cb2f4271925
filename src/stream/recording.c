/*
 * recording.c
 *		The range function of a recording or a roll-up, which goes when its view does.
 *
 * The function depends on the view, but is no reason to refuse a drop without CASCADE.
 */
#include "postgres.h"

#include "catalog/dependency.h"
#include "catalog/pg_proc.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "stream/recording.h"
#include "support/sql.h"

/*
 * Drops the view's range function. Fails if something depends on that. Either may have been renamed,
 * so it is known by what it returns and calls. The caller has checked who owns the view.
 */
void
recording_drop_function(Oid view)
{
	Identity caller = sql_become(GetUserId());

	SPI_connect();
	SPI_execute(psprintf("SELECT p.oid FROM pg_depend d JOIN pg_proc p ON p.oid = d.objid "
						 "WHERE d.classid = 'pg_proc'::regclass AND d.refclassid = d.classid "
						 "AND d.refobjid = 'windowing.windows'::regproc "
						 "AND p.prorettype = %u AND p.pronargs = 1 "
						 "ORDER BY p.proname <> %s, p.oid LIMIT 1",
						 get_rel_type_id(view), quote_literal_cstr(get_rel_name(view))),
				false, 0);
	sql_return_to(caller);
	if (SPI_processed > 0)
	{
		ObjectAddress function;
		bool isnull;

		ObjectAddressSet(function, ProcedureRelationId,
						 DatumGetObjectId(SPI_getbinval(SPI_tuptable->vals[0],
														SPI_tuptable->tupdesc, 1, &isnull)));
		performDeletion(&function, DROP_RESTRICT, 0);
	}
	SPI_finish();
}
