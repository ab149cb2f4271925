/*
 * sealed_rows.h
 *		SQL that tells the sealed rows of a result table from the others.
 */
#ifndef WINDOWING_SEALED_ROWS_H
#define WINDOWING_SEALED_ROWS_H

#include "stream/definition/definition.h"

extern char *result_sealed_condition(const Stream *stream, const Definition *definition);
extern char *result_unsealed_condition(const Stream *stream, const Definition *definition);
extern char *result_unsealed_condition_by_key(const Stream *stream, const Definition *definition);
extern char *result_rows(const Stream *stream, bool sealed);

#endif /* WINDOWING_SEALED_ROWS_H */
