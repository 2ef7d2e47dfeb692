/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* What the bed's files share. */
#ifndef RS_BED_INTERNAL_H
#define RS_BED_INTERNAL_H

#include "bed/bed.h"

void bed_list_add(struct bed_list *list, void *item);
void bed_list_clear(struct bed_list *list);

extern struct bed_list bed_nodes;

void bed_free_memory(void);

#endif
