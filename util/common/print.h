/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* What the storage tools print, as text or as JSON. */
#ifndef UTIL_PRINT_H
#define UTIL_PRINT_H

#include <json.h>
#include <stdio.h>

#include "common/bench.h"
#include "common/copy.h"

/* A server chooses @text, so a terminal gets what is not printable escaped. */
void print_text(FILE *stream, const char *text);

/* Text that is not UTF-8 is escaped, and given again in hex as NAME_hex. */
void json_add_text(json_object *object, const char *name, const char *text);
void json_add_number(json_object *object, const char *name, uint64_t number);
/* Frees @object too. */
void json_print(FILE *stream, json_object *object);

struct totals {
	uint64_t bytes, rewritten;
	/* 0 for a copy of one file. */
	uint64_t files;
	double seconds;
};

/* Without @json, only a terminal gets a summary. */
void print_copy(const struct totals *totals, FILE *json);
/* Ends the progress line, and prints that of one file unless @err. Returns it.
 */
int conclude_copy(int err, const struct copy *copy, FILE *json);
void print_bench(const struct bench_result *results, size_t count, bool json);

/* Adds to a failure how much of an upload's range has changed. */
void note_partial_write(const struct copy *copy);

void print_failure(const char *reason);

/*
 * Reports the failure if @err is set, also to @json unless that is NULL, and
 * gives the exit status.
 */
int conclude(int err, FILE *json);

#endif
