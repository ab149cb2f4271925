/*
 * purged_values.h
 *		Notes the last value that a purge takes from each key's lines.
 */
#ifndef WINDOWING_PURGED_VALUES_H
#define WINDOWING_PURGED_VALUES_H

#include "stream/purge/deletions.h"

extern void purged_values_note(Step *step, Inbox *inbox, Deletions *deletions,
							   const Progress *before);

#endif /* WINDOWING_PURGED_VALUES_H */
