/*
 * limit.h
 *		The bound on what must be held in memory, and cannot spill to disk.
 */
#ifndef WINDOWING_LIMIT_H
#define WINDOWING_LIMIT_H

extern void limit_init(void);
extern void limit_check(MemoryContext context, const char *what, const char *remedy);

#endif /* WINDOWING_LIMIT_H */
