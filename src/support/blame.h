/*
 * blame.h
 *		Whose fault an error is.
 */
#ifndef WINDOWING_BLAME_H
#define WINDOWING_BLAME_H

typedef enum Blame
{
	BLAME_DATA,	   /* a value's: it would come again on every retry */
	BLAME_UNCLEAR, /* a value's too, unless it also comes without any row: see stream/step/probe.c */
	BLAME_SYSTEM   /* the server's, the schema's or this extension's */
} Blame;

extern Blame blame_for(const ErrorData *error);

#endif /* WINDOWING_BLAME_H */
