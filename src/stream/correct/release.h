/*
 * release.h
 *		Joins the waiting rows whose time has come.
 */
#ifndef WINDOWING_RELEASE_H
#define WINDOWING_RELEASE_H

#include "stream/correct/triage.h"

extern bool release_rows(Triage *triage, int64 up_to, bool is_read_again);
extern bool release_is_due(const Step *step);

#endif /* WINDOWING_RELEASE_H */
