/*
 * path.h
 *		The planner hook that puts the engine in place of a windowed GROUP BY.
 */
#ifndef WINDOWING_PATH_H
#define WINDOWING_PATH_H

extern void path_init(void);

#endif /* WINDOWING_PATH_H */
