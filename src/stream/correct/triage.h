/*
 * triage.h
 *		Decides what becomes of each late or changed row (rules 13 and 15).
 */
#ifndef WINDOWING_TRIAGE_H
#define WINDOWING_TRIAGE_H

#include "stream/capture/row_group.h"
#include "stream/correct/difference.h"
#include "stream/correct/dirty.h"
#include "stream/correct/uncounted.h"
#include "stream/correct/undecided.h"

/* What one step has found out about the rows that it has read. */
typedef struct Triage
{
	Step *step;
	bool applies;	   /* sealed windows are corrected */
	bool keeps_slices; /* the step stores rows; if not, all slices are about to be replaced */
	bool postpones;	   /* what is dirty is left to a later pass */

	/* Of the source that is being read. */
	const Progress *purges; /* has the times that were purged before the current row was inserted */
	Uncounted *uncounted;	/* or NULL */

	/* What is left to do. */
	Dirty *dirty;
	Dirty *amended; /* dirty too, but has taken differences for as long as it is postponed */
	Difference *difference; /* NULL until a row needs it */
	Undecided **undecided;	/* likewise, for each source */
	Span gone;				/* with lookups: has the times of the rows that count no longer */
	Span reread;			/* has the inserted rows that are left to be read from the source */
	bool has_reordered;		/* a row in time has come after later ones of its slice were folded */

	/* The rest is triage.c's. */
	MemoryContext memory;
	ResourceOwner resources;
	DifferenceReach reach;
	bool is_repeatable; /* the query makes the same of a row as when it counted it */
	bool has_lookups;
	bool keys_are_own; /* they follow from a source row alone */
	bool is_prepared;
	Bitmapset *listed_updates; /* by the numbers of their rows */
} Triage;

extern Triage *triage_create(Step *step, bool applies, bool keeps_slices);
extern bool triage_has_lookups(Triage *triage);
extern bool triage_may_be_counted(const Step *step, const Progress *purges, const InputRow *row);
extern bool triage_takes_at_purged_time(const Step *step, const InputRow *row);
extern bool triage_can_subtract(Triage *triage);
extern int triage_sign(GroupKind kind);
extern const char *triage_detail(GroupKind kind);
extern bool triage_may_be_refused(const Triage *triage);
extern void triage_touch(Triage *triage, const InputRow *row);

/* Judges for an intake. Read the new versions of updated rows before the old ones. */
extern RowJudge *triage_judge_inserted(Triage *triage, bool is_read_again);
extern void triage_judge_attached(RowJudge *inserted, bool are_attached);
extern RowJudge *triage_judge_changed(Triage *triage, GroupKind kind);
extern RowJudge *triage_judge_gone(Triage *triage);
extern RowJudge *triage_judge_released(Triage *triage, bool is_read_again);
extern RowJudge *triage_judge_rejoined(Triage *triage, GroupKind kind, bool *is_refused);

#endif /* WINDOWING_TRIAGE_H */
