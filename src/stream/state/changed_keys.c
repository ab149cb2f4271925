/*
 * changed_keys.c
 *		Notes which keys a pass has changed, for the cascades that follow the unsealed rows.
 *
 * Each key has a note whose serial is the version that the pass gave the stream, and one more note has their
 * number. Without that one, or if the number is wrong, anything may have changed. So whatever writes no notes,
 * or deletes some, only makes a cascade compute more.
 */
#include "postgres.h"

#include "stream/state/changed_keys.h"
#include "stream/state/note.h"

/* A cascade that is further behind than this computes all its open windows. */
#define VERSIONS_KEPT 256

typedef struct NoteTally
{
	ChangedKeys changed;
	KeyDesc *desc;
	const int *places;
	int64 after; /* the version */
	int64 versions;
	int64 promised;
	int64 found;
} NoteTally;

void
changed_keys_add(ChangedKeys *changed, KeyDesc *desc, Key key)
{
	MemoryContext caller;
	Key *copy;

	if (changed->are_too_many ||
		(changed->keys != NIL && key_compare(desc, *(Key *) llast(changed->keys), key) == 0))
		return;
	changed->are_too_many =
		list_length(changed->keys) == MAX_CHANGED_KEYS || !state_key_fits(desc, key);
	if (changed->are_too_many)
		return;
	caller = MemoryContextSwitchTo(changed->context);
	copy = palloc(sizeof(Key));
	*copy = key_copy(desc, key);
	changed->keys = lappend(changed->keys, copy);
	MemoryContextSwitchTo(caller);
}

/* The least version that a cascade has followed, or TIME_MAX if none follows unsealed rows. */
static int64
least_followed(const List *cascades)
{
	int64 least = TIME_MAX;
	ListCell *lc;

	foreach(lc, cascades)
	{
		const Stream *below = catalog_read(((const Stream *) lfirst(lc))->parts[PART_RESULT], NULL);

		if (below != NULL && below->progress.upstream_version > 0)
			least = Min(least, below->progress.upstream_version);
	}
	return least;
}

/* At the end of a pass, which has its version. It also deletes the notes that no cascade will read. */
void
changed_keys_store(const ChangedKeys *changed, const StepContext *context, const List *cascades)
{
	int64 version = context->progress->version;
	int64 followed = least_followed(cascades);
	int64 unwanted = Max(followed, version - VERSIONS_KEPT);
	int64 *since = &context->progress->changed_since;
	Notes *notes;
	ListCell *lc;

	notes_delete_between(context->stream, NOTE_CHANGED, *since, unwanted);
	notes_delete_between(context->stream, NOTE_VERSION, *since, unwanted);
	*since = Min(unwanted, version);
	if (followed == TIME_MAX || changed->are_too_many)
		return;

	notes = notes_open(context);
	foreach(lc, changed->keys)
		notes_add(notes, &(Note){NOTE_CHANGED, *(Key *) lfirst(lc), {version}, version});
	notes_add(notes, &(Note){NOTE_VERSION, {0}, {version, list_length(changed->keys)}, version});
	notes_close(notes);
}

static bool
read_note(const Note *note, void *context)
{
	NoteTally *tally = context;

	if (note->serial <= tally->after)
		return false;
	if (note->kind == NOTE_VERSION)
	{
		tally->versions++;
		tally->promised += note->range.end;
	}
	else
	{
		Datum values[INDEX_MAX_KEYS];
		bool isnull[INDEX_MAX_KEYS];

		for (int i = 0; i < tally->desc->count; i++)
		{
			values[i] = note->key.values[tally->places[i]];
			isnull[i] = note->key.isnull[tally->places[i]];
		}
		tally->found++;
		changed_keys_add(&tally->changed, tally->desc, (Key){values, isnull});
	}
	return !tally->changed.are_too_many;
}

/*
 * The keys that have changed after a version, with the columns of "desc", which are at those places. Returns false
 * if they are not known. The stream must be as the snapshot sees it.
 */
bool
changed_keys_read(const Stream *stream, int64 version, Snapshot snapshot, KeyDesc *desc,
				  const int *places, List **keys)
{
	NoteTally tally = {{.context = CurrentMemoryContext}, desc, places, version};

	notes_scan_back(stream, NOTE_VERSION, snapshot, read_note, &tally);
	if (tally.versions != stream->progress.version - version)
		return false;
	notes_scan_back(stream, NOTE_CHANGED, snapshot, read_note, &tally);
	*keys = tally.changed.keys;
	return !tally.changed.are_too_many && tally.found == tally.promised;
}
