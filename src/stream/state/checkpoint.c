/*
 * checkpoint.c
 *		Remembers, here and there, how many rows a key had before some time.
 *
 * A count window's number depends on all earlier rows of its key. Without a checkpoint, computing a
 * recent one again would mean reading them all.
 *
 * The older they are, the further apart checkpoints are kept. So a key has a few dozen at most, and
 * the one before any row is not much further from the key's last row than that row is.
 */
#include "postgres.h"

#include "stream/state/checkpoint.h"

typedef struct StoredCheckpoint
{
	Checkpoint checkpoint;
	ItemPointerData place;
} StoredCheckpoint;

static void
collect(const Note *note, void *context)
{
	StoredCheckpoint *stored = palloc(sizeof(StoredCheckpoint));
	List **list = context;

	*stored = (StoredCheckpoint){{note->range.start, note->range.end}, note->place};
	*list = lappend(*list, stored);
}

/* Oldest first. */
static List *
read_stored(Notes *notes, Key key)
{
	List *stored = NIL;

	notes_visit_key(notes, NOTE_CHECKPOINT, key, collect, &stored);
	return stored;
}

/* The key's last checkpoint that is not after a time. */
Checkpoint
checkpoint_find(Notes *notes, Key key, int64 time)
{
	List *stored = read_stored(notes, key);
	Checkpoint found = FIRST_CHECKPOINT;
	ListCell *lc;

	foreach(lc, stored)
	{
		if (((Checkpoint *) lfirst(lc))->time <= time)
			found = *(Checkpoint *) lfirst(lc);
	}
	list_free_deep(stored);
	return found;
}

/*
 * Takes out of a list, oldest first, each checkpoint whose neighbours are no further from each other
 * than the later one is from the end. Nothing is freed.
 */
List *
checkpoints_thin(List *checkpoints)
{
	for (int i = list_length(checkpoints) - 2; i > 0; i--)
	{
		int64 last = ((Checkpoint *) llast(checkpoints))->rows;
		int64 before = ((Checkpoint *) list_nth(checkpoints, i - 1))->rows;
		int64 after = ((Checkpoint *) list_nth(checkpoints, i + 1))->rows;

		if (after - before <= last - after)
			checkpoints = list_delete_nth_cell(checkpoints, i);
	}
	return checkpoints;
}

/* Adds checkpoints that come after the stored ones. The current memory context takes the garbage. */
void
checkpoints_save(Notes *notes, Key key, List *added)
{
	List *stored = read_stored(notes, key);
	List *kept = checkpoints_thin(list_concat_copy(stored, added));
	ListCell *lc;

	Assert(added != NIL);
	Assert(stored == NIL ||
		   ((Checkpoint *) llast(stored))->rows <= ((Checkpoint *) linitial(added))->rows);
	foreach(lc, list_difference_ptr(stored, kept))
		notes_delete(notes, ((StoredCheckpoint *) lfirst(lc))->place);
	foreach(lc, list_difference_ptr(kept, stored))
	{
		const Checkpoint *checkpoint = lfirst(lc);

		notes_add(notes, &(Note){NOTE_CHECKPOINT, key, {checkpoint->time, checkpoint->rows}});
	}
}

/* For a key whose rows are about to be numbered again from a time on. */
void
checkpoints_delete_after(Notes *notes, Key key, int64 time)
{
	List *stored = read_stored(notes, key);
	ListCell *lc;

	foreach(lc, stored)
	{
		const StoredCheckpoint *one = lfirst(lc);

		if (one->checkpoint.time > time)
			notes_delete(notes, one->place);
	}
	list_free_deep(stored);
}
