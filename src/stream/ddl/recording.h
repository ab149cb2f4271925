/*
 * recording.h
 *		Keeps the parts of a recording or a roll-up together through DDL on its view.
 */
#ifndef WINDOWING_RECORDING_H
#define WINDOWING_RECORDING_H

#include "stream/catalog/catalog.h"

/* What an ALTER changes of a relation. */
typedef enum Aspect
{
	ASPECT_NONE,
	ASPECT_NAME,
	ASPECT_SCHEMA,
	ASPECT_OWNER
} Aspect;

extern char *recording_spans_name(const char *name);
extern Oid recording_find_function(Oid view);
extern void recording_drop_function(Oid view);
extern void recording_renew_function(Oid function);
extern void recording_alter_function(Oid function, Aspect changed);
extern void recording_alter_spans(const Stream *stream, Aspect changed);
extern void recording_follow_owner(const Stream *stream);

#endif /* WINDOWING_RECORDING_H */
