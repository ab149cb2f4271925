/*
 * textdomain.h
 *		Marks the extension's errors as its own, so that blame.c can tell them from a user's.
 *
 * The Makefile puts this before the first line of each file.
 */
#ifndef WINDOWING_TEXTDOMAIN_H
#define WINDOWING_TEXTDOMAIN_H

#include "postgres.h"

#undef TEXTDOMAIN
#define TEXTDOMAIN "windowing"

#endif /* WINDOWING_TEXTDOMAIN_H */
