/*
 * context.h
 *		What the state and the watermarks know of the step that uses them.
 */
#ifndef WINDOWING_CONTEXT_H
#define WINDOWING_CONTEXT_H

#include "engine/store.h"
#include "stream/definition/time_units.h"

typedef struct StepContext
{
	Stream *stream;
	Progress *progress; /* the stream's, which the step changes */
	const Definition *definition;
	Engine *engine;
	Snapshot snapshot; /* under which the stream's own tables are read */
	TimeUnits units;
	bool read_only;
	Progress *source_progress; /* that of the source that the step is turned to */
} StepContext;

#endif /* WINDOWING_CONTEXT_H */
