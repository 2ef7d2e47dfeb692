/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Uses the library as an application does, on one handle. */
#ifndef UTIL_TEST_LIBRARY_H
#define UTIL_TEST_LIBRARY_H

#include "test/nfs_client.h"
#include "test/nvme_client.h"

#define FILE_URL "nfs://0" REMOTE "?timeo=100"
#define DISK_ARGUMENTS "?timeo=100&keep-alive-tmo=4"
#define DISK_URL "nvme://0/nqn.disk/1" DISK_ARGUMENTS

extern struct rdmastor *handle;

void open_handle(const char *url, int flags);
/* Asserts that nothing is left open. */
void close_handle(void);
/* Asserts the errno, and that the reason has @words. */
void open_fails(const char *url, int flags, int number, const char *words);

void submit(struct rdmastor_request request);
struct rdmastor_completion reap(void);
/* These submit one request, and give its status. */
int run_request(struct rdmastor_request request);
/* It writes what sample() has at that offset, and @shift further on. */
int write_sample(uint64_t offset, size_t len, size_t shift, uint32_t flags);
int flush_handle(void);
/* Asserts that the range reads as write_sample() would write it. */
void expect_sample(uint64_t offset, size_t len, size_t shift);

#endif
