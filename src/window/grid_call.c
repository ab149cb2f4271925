/*
 * grid_call.c
 *		Keeps the grids of a call site in fn_extra, and returns their windows as ranges and sets.
 *
 * Sizes and zones may differ from row to row, so a grid is used only for arguments that are the
 * same, byte for byte, as those that it was made from. Arguments that were refused are not kept.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "executor/executor.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "window/grid_call.h"

/* The arguments after the time: two lengths, a zone and an origin. */
#define MAX_SETTINGS 4

/* Room for every zone in use, with few collisions. */
#define CACHE_SLOTS 1024

typedef struct Setting
{
	int size; /* -1 for NULL */
	const char *bytes;
} Setting;

typedef struct CachedGrid
{
	Grid grid;
	Setting settings[MAX_SETTINGS];
	char bytes[FLEXIBLE_ARRAY_MEMBER];
} CachedGrid;

typedef struct CallSite
{
	CachedGrid *current;
	bool constant; /* the settings cannot change */
	int nsettings;
	Oid time_type;
	Oid setting_types[MAX_SETTINGS];
	CachedGrid **slots; /* by hash, once a second grid is needed */

	/* The set that is being returned, if context is not NULL. */
	ExprContext *context;
	bool finished;
	GridWindow next;
	int64 last_end;
} CallSite;

/*
 * Only constants count. PL/pgSQL keeps a call site while its parameters change, so what
 * get_fn_expr_arg_stable accepts is not enough.
 */
static bool
grid_call_is_constant(const FmgrInfo *flinfo, int first_setting)
{
	const FuncExpr *call = (const FuncExpr *) flinfo->fn_expr;
	ListCell *lc;

	if (call == NULL || !IsA(call, FuncExpr) || call->funcid != flinfo->fn_oid ||
		list_length(call->args) != flinfo->fn_nargs)
		return false;

	for_each_from(lc, call->args, first_setting)
	{
		if (!IsA(lfirst(lc), Const))
			return false;
	}
	return true;
}

/* All overloads share one C function, so the declared types tell which one this is. */
static pg_noinline CallSite *
grid_call_site_create(FmgrInfo *flinfo, int time_at)
{
	CallSite *site = MemoryContextAllocZero(flinfo->fn_mcxt, sizeof(CallSite));
	Oid *types;
	int nargs;

	get_func_signature(flinfo->fn_oid, &types, &nargs);
	site->nsettings = nargs - time_at - 1;
	if (site->nsettings < 1 || site->nsettings > MAX_SETTINGS)
		elog(ERROR, "function %u has the wrong number of arguments", flinfo->fn_oid);

	site->time_type = types[time_at];
	memcpy(site->setting_types, &types[time_at + 1], site->nsettings * sizeof(Oid));
	site->constant = grid_call_is_constant(flinfo, time_at + 1);
	return site;
}

static inline Setting
grid_call_setting(Oid type, const NullableDatum *argument)
{
	if (argument->isnull)
		return (Setting){-1, NULL};
	if (type == INTERVALOID)
		return (Setting){sizeof(Interval), DatumGetPointer(argument->value)};
	if (type == TEXTOID)
	{
		const text *name = DatumGetTextPP(argument->value);

		return (Setting){VARSIZE_ANY_EXHDR(name), VARDATA_ANY(name)};
	}
	return (Setting){sizeof(int64), FLOAT8PASSBYVAL ? (const char *) &argument->value
													: DatumGetPointer(argument->value)};
}

static inline bool
grid_call_matches(const CachedGrid *cached, const Setting *settings, int count)
{
	if (cached == NULL)
		return false;

	for (int i = 0; i < count; i++)
	{
		if (settings[i].size != cached->settings[i].size ||
			(settings[i].size > 0 &&
			 memcmp(settings[i].bytes, cached->settings[i].bytes, settings[i].size) != 0))
			return false;
	}
	return true;
}

static CachedGrid **
grid_call_slot(const CallSite *site, const Setting *settings)
{
	uint32 hash = 0;

	for (int i = 0; i < site->nsettings; i++)
	{
		if (settings[i].size > 0)
			hash = hash_combine(
				hash, hash_bytes((const unsigned char *) settings[i].bytes, settings[i].size));
	}
	return &site->slots[hash % CACHE_SLOTS];
}

/* Copies a grid, and the settings that it was made from, to where they will last. */
static CachedGrid *
grid_call_keep(MemoryContext context, const Grid *grid, const Setting *settings, int count)
{
	Size size = offsetof(CachedGrid, bytes);
	CachedGrid *cached;
	char *bytes;

	for (int i = 0; i < count; i++)
		size += Max(settings[i].size, 0);
	cached = MemoryContextAlloc(context, size);
	cached->grid = *grid;

	bytes = cached->bytes;
	for (int i = 0; i < count; i++)
	{
		cached->settings[i] = (Setting){settings[i].size, bytes};
		if (settings[i].size > 0)
		{
			memcpy(bytes, settings[i].bytes, settings[i].size);
			bytes += settings[i].size;
		}
	}
	return cached;
}

/* Makes the grid for this call's arguments the current one. */
static pg_noinline void
grid_call_select(FunctionCallInfo fcinfo, const WindowKind *kind, int time_at)
{
	CallSite *site = fcinfo->flinfo->fn_extra;
	MemoryContext context = fcinfo->flinfo->fn_mcxt;
	const NullableDatum *args = &fcinfo->args[time_at];
	Setting settings[MAX_SETTINGS];
	CachedGrid **slot = &site->current;

	for (int i = 0; i < site->nsettings; i++)
		settings[i] = grid_call_setting(site->setting_types[i], &args[i + 1]);
	if (grid_call_matches(site->current, settings, site->nsettings))
		return;

	if (site->current != NULL)
	{
		if (site->slots == NULL)
		{
			site->slots = MemoryContextAllocZero(context, CACHE_SLOTS * sizeof(CachedGrid *));
			*grid_call_slot(site, site->current->settings) = site->current;
		}
		slot = grid_call_slot(site, settings);
	}

	if (!grid_call_matches(*slot, settings, site->nsettings))
	{
		Grid *grid = (Grid *) kind->define(site->time_type, args, site->nsettings + 1);
		CachedGrid *cached = grid_call_keep(context, grid, settings, site->nsettings);

		pfree(grid);
		if (*slot != NULL)
			pfree(*slot);
		*slot = cached;
	}
	site->current = *slot;
}

/* The grid of a call whose arguments, from time_at on, are those of the kind's own function. */
Grid *
grid_call_grid(FunctionCallInfo fcinfo, const WindowKind *kind, int time_at)
{
	CallSite *site = fcinfo->flinfo->fn_extra;

	if (unlikely(site == NULL))
		site = fcinfo->flinfo->fn_extra = grid_call_site_create(fcinfo->flinfo, time_at);
	if (!site->constant || site->current == NULL)
		grid_call_select(fcinfo, kind, time_at);
	return &site->current->grid;
}

/*
 * A window as a range. This runs for every row, and make_range would spend several times the cost
 * of all the rest on comparing and normalising bounds that are known to be in order. The layout is
 * that of a range on disk, which pg_upgrade keeps from changing.
 */
Datum
grid_call_range(const Grid *grid, GridWindow window)
{
	const Size size = sizeof(RangeType) + sizeof(GridWindow) + 1;
	RangeType *range = palloc(size);

	StaticAssertStmt(sizeof(RangeType) == DOUBLEALIGN(sizeof(RangeType)),
					 "a range's bounds must follow its header without padding");
	SET_VARSIZE(range, size);
	range->rangetypid = time_range_type(grid->def.range_type);
	memcpy(range + 1, &window, sizeof(GridWindow));
	((char *) range)[size - 1] = RANGE_LB_INC;
	return RangeTypePGetDatum(range);
}

/*
 * Sets are returned a value a call. The macros of funcapi.h are not used, because they take over
 * fn_extra, and make a memory context for each row's set.
 */
bool
grid_call_in_set(FunctionCallInfo fcinfo)
{
	const CallSite *site = fcinfo->flinfo->fn_extra;

	return site != NULL && site->context != NULL;
}

/* The executor calls this if it stops reading a set before its end, as under LIMIT. */
static void
grid_call_abandon_set(Datum site)
{
	((CallSite *) DatumGetPointer(site))->context = NULL;
}

static ReturnSetInfo *
grid_call_set_info(FunctionCallInfo fcinfo)
{
	if (fcinfo->resultinfo == NULL || !IsA(fcinfo->resultinfo, ReturnSetInfo))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a set of windows cannot be returned here"),
				errhint("Call the function in a select list or in FROM."));
	return (ReturnSetInfo *) fcinfo->resultinfo;
}

/* Begins a set of the current grid's windows, from the first to the one with the given end. */
void
grid_call_begin_set(FunctionCallInfo fcinfo, GridWindow first, int64 last_end)
{
	CallSite *site = fcinfo->flinfo->fn_extra;
	ExprContext *context = grid_call_set_info(fcinfo)->econtext;

	RegisterExprContextCallback(context, grid_call_abandon_set, PointerGetDatum(site));
	site->context = context;
	site->finished = false;
	site->next = first;
	site->last_end = last_end;
}

/* Returns the set's next window. If no set was begun, returns the empty set. */
Datum
grid_call_next_in_set(FunctionCallInfo fcinfo)
{
	CallSite *site = fcinfo->flinfo->fn_extra;
	ReturnSetInfo *info = grid_call_set_info(fcinfo);
	GridWindow window = site->next;

	if (site->context != NULL && site->finished)
	{
		UnregisterExprContextCallback(site->context, grid_call_abandon_set, PointerGetDatum(site));
		site->context = NULL;
	}
	if (site->context == NULL)
	{
		info->isDone = ExprEndResult;
		PG_RETURN_NULL();
	}

	site->finished = window.end >= site->last_end;
	if (!site->finished)
		grid_advance(&site->current->grid, &site->next);
	info->isDone = ExprMultipleResult;
	return grid_call_range(&site->current->grid, window);
}

/* The body of hop and cumulate: the windows that contain the row, in order of their ends. */
Datum
grid_call_windows_of_row(FunctionCallInfo fcinfo, const WindowKind *kind)
{
	if (!grid_call_in_set(fcinfo))
	{
		Grid *grid = grid_call_grid(fcinfo, kind, 0);
		const GridSlice *slice;
		int64 time;

		if (!grid_call_time(grid, fcinfo->args[0], &time))
		{
			/* A set of one, whose value is replaced by the NULL window. */
			grid_call_begin_set(fcinfo, (GridWindow){0, 1}, 1);
			grid_call_next_in_set(fcinfo);
			PG_RETURN_NULL();
		}
		slice = grid_slice_of_row(grid, time);
		grid_call_begin_set(fcinfo, slice->first, slice->last.end);
	}
	return grid_call_next_in_set(fcinfo);
}
