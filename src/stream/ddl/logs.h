/*
 * logs.h
 *		A stream's late table, changelog and ledger, as they come and go.
 */
#ifndef WINDOWING_LOGS_H
#define WINDOWING_LOGS_H

#include "stream/definition/definition.h"

extern void logs_create(Stream *stream, const Definition *definition, bool adopts);
extern void logs_leave(Stream *stream);
extern void logs_follow_options(Stream *stream, const Definition *definition);

#endif /* WINDOWING_LOGS_H */
