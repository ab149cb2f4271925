/*
 * formula.h
 *		A user's conditions and projections, between text and parsed trees.
 */
#ifndef WINDOWING_FORMULA_H
#define WINDOWING_FORMULA_H

#include "rollup/level.h"

extern Query *formula_parse_select(const char *text, const char *argument);
extern char *formula_render(Query *query, Node *expression);
extern char *formula_condition(const char *text, const char *argument, const char *from,
							   Node **tree);
extern void formula_check_key(List *key);
extern Formula *formula_key(List *items, List *parents, List **key);
extern Formula *formula_rule(const char *text, List *key);
extern Formula *formula_projection(List *items, List *segments);
extern Formula *formula_from_query(Query *query);
extern char *formula_sql(const Formula *formula, List *arguments, List *outputs, const char *alias);
extern bool formula_equal(const Formula *a, const Formula *b);

extern char *formula_rule_alias(int height);
extern char *formula_projection_alias(int height);
extern char *formula_key_alias(int height);
extern bool formula_is_alias(const char *alias);

#endif /* WINDOWING_FORMULA_H */
