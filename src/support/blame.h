/*
 * blame.h
 *		Whose fault an error is.
 */
#ifndef WINDOWING_BLAME_H
#define WINDOWING_BLAME_H

extern bool blame_is_on_data(const ErrorData *error);

#endif /* WINDOWING_BLAME_H */
