/*
 * row_security.h
 *		Passes row security on from the tables that a stream reads to those that it writes.
 */
#ifndef WINDOWING_ROW_SECURITY_H
#define WINDOWING_ROW_SECURITY_H

#include "stream/definition/definition.h"

extern void row_security_pass_on(const Stream *stream, const Definition *definition);
extern void row_security_pass_on_to(const Stream *stream, const Definition *definition, Part log);

#endif /* WINDOWING_ROW_SECURITY_H */
