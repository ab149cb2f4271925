/*
 * suspects.h
 *		The keys of a roll-up whose windows may have changed, and from when to when.
 */
#ifndef WINDOWING_SUSPECTS_H
#define WINDOWING_SUSPECTS_H

#include "alert/cohorts.h"
#include "stream/step/execution.h"

/* Rows of a level's key and partition, and then "since" and "until". A key may be in several. */
typedef RowSink Suspects;

/* Some of them, which one query reads. It may take in other keys too. */
typedef struct SuspectBatch
{
	Span times;
	List *values; /* for each key and partition column: an array's literal, or NULL for any value */
	List *has_null; /* for each, whether NULL is among them */
} SuspectBatch;

/* What a pass has done to the spans, as far as roll-ups can tell. */
typedef struct Effect
{
	RowSink *net; /* the parents and the partition, "during" and IS_STRUCTURAL */
	bool has_structural;
	int64 since;		 /* the earliest time that has changed, or TIME_MAX */
	int64 grain;		 /* times that are this close are read together */
	List *outcomes;		 /* of the levels that have been compared */
	Suspects *under_way; /* the changed keys of the level that is being compared */
	const char *path;	 /* the search path for the functions in its keys */
	Cohorts cohorts;	 /* of that level */
} Effect;

extern Effect *effect_read(const Execution *execution);
extern void effect_add_outcome(Effect *effect, const Level *level);
extern void effect_drop_unfinished(Effect *effect);
extern void effect_end(Effect *effect);

extern Suspects *suspects_create(const Level *level);
extern void suspects_add(Suspects *suspects, Key key, Span times);
extern void suspects_add_effect(Suspects *suspects, const Effect *effect, const Level *level);
extern List *suspects_batches(Suspects *suspects, const Effect *effect, int64 reach);
extern List *suspects_conditions(const SuspectBatch *batch, List *columns, List *values);

#endif /* WINDOWING_SUSPECTS_H */
