/*
 * pages.h
 *		Takes a node's input from a sequential scan a page at a time.
 */
#ifndef WINDOWING_PAGES_H
#define WINDOWING_PAGES_H

#include "nodes/execnodes.h"

#include "engine/store.h"

typedef struct PageReader PageReader;

extern PageReader *page_reader_create(PlanState *input, const Engine *engine, bool time_in_range);
extern InputBatch *page_reader_take(PageReader *reader, TupleTableSlot *row);

#endif /* WINDOWING_PAGES_H */
