/*
 * version.h
 *		Whether the extension in this database is of the library's version.
 */
#ifndef WINDOWING_VERSION_H
#define WINDOWING_VERSION_H

#define WINDOWING_VERSION "0.2.0"

extern bool version_is_current(void);
extern void version_require_current(void);

#endif /* WINDOWING_VERSION_H */
