/*
 * kind.c
 *		The list of window kinds, and how to tell which one a SQL function is.
 *
 * A function is recognised by the C symbol behind it, so it does not matter which schema the
 * extension is in, and a user's function of the same name is never taken for ours.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "utils/builtins.h"
#include "utils/syscache.h"

#include "window/kind.h"

static const WindowKind *const kinds[] = {
	&tumble_kind,  &fill_kind,	&hop_kind,	 &cumulate_kind,  &session_kind,
	&sliding_kind, &count_kind, &state_kind, &heartbeat_kind, &custom_kind};

/* The symbol of a function written in C, or NULL. */
static char *
symbol_of(Oid funcid)
{
	HeapTuple tuple;
	char *symbol = NULL;

	if (funcid < FirstNormalObjectId)
		return NULL;

	tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(funcid));
	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for function %u", funcid);
	if (((Form_pg_proc) GETSTRUCT(tuple))->prolang == ClanguageId)
	{
		bool isnull;

		symbol = TextDatumGetCString(SysCacheGetAttr(PROCOID, tuple, Anum_pg_proc_prosrc, &isnull));
	}
	ReleaseSysCache(tuple);
	return symbol;
}

bool
window_function_is(Oid funcid, const char *symbol)
{
	const char *actual = symbol_of(funcid);

	return actual != NULL && strcmp(actual, symbol) == 0;
}

/* NULL if the function is not a window. */
const WindowKind *
window_kind_of(Oid funcid)
{
	const char *symbol = symbol_of(funcid);

	for (size_t i = 0; symbol != NULL && i < lengthof(kinds); i++)
	{
		if (strcmp(kinds[i]->symbol, symbol) == 0)
			return kinds[i];
	}
	return NULL;
}

const WindowKind *
window_kind_named(const char *name)
{
	for (size_t i = 0; i < lengthof(kinds); i++)
	{
		if (strcmp(kinds[i]->name, name) == 0)
			return kinds[i];
	}
	return NULL;
}
