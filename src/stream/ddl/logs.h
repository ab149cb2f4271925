/*
 * logs.h
 *		Turning a stream's changelog and ledger on and off.
 */
#ifndef WINDOWING_LOGS_H
#define WINDOWING_LOGS_H

#include "stream/definition/definition.h"

extern void logs_create(Stream *stream, const Definition *definition);
extern void logs_follow_options(Stream *stream, const Definition *definition);

#endif /* WINDOWING_LOGS_H */
