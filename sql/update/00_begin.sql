\echo Use "ALTER EXTENSION windowing UPDATE" to load this file. \quit
