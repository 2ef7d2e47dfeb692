/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Counts what the provider allocates, and makes one allocation fail. */
#ifndef RS_FAULTS_ALLOCATIONS_H
#define RS_FAULTS_ALLOCATIONS_H

#include <rdma/fabric.h>

/* Makes the @nth from now (1 is the next) fail. An @nth of 0 cancels. */
void allocations_fail(unsigned int nth);

/* The function that allocations_fail() has hit, or NULL if none yet. */
const char *allocations_failed_call(void);

/* Fails the test if the provider holds a block, a tree node or a mapping. */
void allocations_check_none(void);

/* fi_freeinfo(), for a list that the provider has made. */
void diverted_fi_freeinfo(struct fi_info *info);

#endif
