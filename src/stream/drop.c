/*
 * drop.c
 *		windowing.drop_stream, and what follows any DROP that takes a part of a stream.
 *
 * Dependencies that we record ourselves do not survive a dump, so an event trigger does the work.
 * If the result table goes, all goes. If the query can no longer be run, as when its source is
 * dropped with CASCADE, the stream ends, and the tables that hold the user's results stay.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_trigger.h"
#include "commands/event_trigger.h"
#include "commands/trigger.h"
#include "storage/lmgr.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/varlena.h"

#include "stream/pass.h"
#include "stream/recording.h"
#include "stream/stream.h"

PG_FUNCTION_INFO_V1(windowing_drop_stream);
PG_FUNCTION_INFO_V1(windowing_after_drop);

static bool
exists(Oid relid)
{
	return OidIsValid(relid) && SearchSysCacheExists1(RELOID, ObjectIdGetDatum(relid));
}

static void
add_part(ObjectAddresses *objects, const Stream *stream, Part part)
{
	ObjectAddress address;

	ObjectAddressSet(address, RelationRelationId, stream->parts[part]);
	if (exists(stream->parts[part]))
		add_exact_object_address(&address, objects);
}

static void
add_triggers(ObjectAddresses *objects, const Stream *stream)
{
	ListCell *cell;

	foreach(cell, exists(stream->parts[PART_SOURCE]) ? stream_triggers(stream) : NIL)
	{
		ObjectAddress address;

		ObjectAddressSet(address, TriggerRelationId, lfirst_oid(cell));
		add_exact_object_address(&address, objects);
	}
}

/* Removes what is left of a stream, but for its users' tables unless "results_too". */
static void
dismantle(const Stream *stream, bool results_too, DropBehavior behavior)
{
	static const Part machinery[] = {PART_QUERY_VIEW, PART_COLUMN_VIEW, PART_INBOX,
									 PART_STATE,	  PART_WATERMARKS,	PART_LIVE};
	static const Part results[] = {PART_LATE, PART_CHANGES, PART_RECORDING, PART_RESULT};
	ObjectAddresses *objects = new_object_addresses();

	pass_refuse_reentry(stream);
	catalog_remove(stream->parts[PART_RESULT]);
	if (results_too && behavior == DROP_RESTRICT && exists(stream->parts[PART_RECORDING]))
		recording_drop_function(stream->parts[PART_RECORDING]);
	add_triggers(objects, stream);
	for (size_t i = 0; i < lengthof(machinery); i++)
		add_part(objects, stream, machinery[i]);
	for (size_t i = 0; results_too && i < lengthof(results); i++)
		add_part(objects, stream, results[i]);

	performMultipleDeletions(objects, behavior, 0);
	CommandCounterIncrement();
	stream_touch(stream->parts[PART_RESULT], true);
}

static bool
can_run(const Stream *stream)
{
	static const Part needed[] = {PART_RESULT, PART_SOURCE, PART_QUERY_VIEW, PART_COLUMN_VIEW,
								  PART_INBOX,  PART_STATE,	PART_WATERMARKS};

	for (size_t i = 0; i < lengthof(needed); i++)
	{
		if (OidIsValid(stream->parts[needed[i]]) && !exists(stream->parts[needed[i]]))
			return false;
	}
	return true;
}

/* Dismantles the streams that have lost a part. That may take parts of others. */
static void
dismantle_broken_streams(void)
{
	bool again = catalog_exists();

	while (again)
	{
		ListCell *cell;

		again = false;
		foreach(cell, catalog_list_all(NULL))
		{
			Stream *stream = lfirst(cell);

			if (can_run(stream))
				continue;

			/* Another transaction may have dropped it, catalog row and all, since we looked. */
			stream = stream_lock(stream->parts[PART_RESULT], true, NULL);
			if (stream == NULL || can_run(stream))
				continue;
			dismantle(stream, !exists(stream->parts[PART_RESULT]), DROP_CASCADE);
			again = true;
		}
	}
}

Datum
windowing_after_drop(PG_FUNCTION_ARGS)
{
	if (!CALLED_AS_EVENT_TRIGGER(fcinfo))
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_EVENT_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("windowing.after_drop() must be called as an event trigger"));
	dismantle_broken_streams();
	PG_RETURN_VOID();
}

Datum
windowing_drop_stream(PG_FUNCTION_ARGS)
{
	bool if_exists = !PG_ARGISNULL(1) && PG_GETARG_BOOL(1);
	bool cascade = !PG_ARGISNULL(2) && PG_GETARG_BOOL(2);
	RangeVar *name;
	Oid relation;
	Oid result;

	PreventCommandIfReadOnly("drop_stream()");
	if (PG_ARGISNULL(0))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED), errmsg("name must not be null"),
				errhint("The view windowing.streams lists the streams."));

	name = makeRangeVarFromNameList(textToQualifiedNameList(PG_GETARG_TEXT_PP(0)));
	relation = RangeVarGetRelid(name, NoLock, true);
	result = stream_find(relation);
	if (OidIsValid(result))
	{
		dismantle(stream_lock_as_owner(result), true, cascade ? DROP_CASCADE : DROP_RESTRICT);
		dismantle_broken_streams();
	}
	else if (OidIsValid(relation))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" is not a stream", name->relname),
				errhint("The view windowing.streams lists the streams."));
	else
		ereport(if_exists ? NOTICE : ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				if_exists ? errmsg("stream \"%s\" does not exist, skipping", name->relname)
						  : errmsg("stream \"%s\" does not exist", name->relname),
				if_exists ? 0 : errhint("The view windowing.streams lists the streams."));
	PG_RETURN_VOID();
}
