/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Stores standard input in an NFS file or an NVMe namespace as it arrives, in
 * records of 4 KiB. Each starts with a line that gives its number and length.
 *
 *     cc -o journal journal.c $(pkg-config --cflags --libs rdmastor-io)
 *     dmesg | ./journal nfs://server/export/log
 */
#include <err.h>
#include <poll.h>
#include <rdmastor/io.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define RECORD 4096
#define HEADER 32
#define PAYLOAD (RECORD - HEADER)
#define SLOTS 16

static struct rdmastor *handle;
static char headers[SLOTS][HEADER], payloads[SLOTS][PAYLOAD];
/* The slots that are not in flight. Their buffers are ours. */
static size_t idle[SLOTS], idle_count, slots, records;

static void submit(struct rdmastor_request request)
{
	if (rdmastor_submit(handle, &request, 1) < 0)
		errx(1, "%s", rdmastor_error());
}

/* Returns 0 at the end of the input. */
static int write_record(void)
{
	const size_t slot = idle[idle_count - 1];
	const struct iovec iov[] = { { headers[slot], HEADER },
				     { payloads[slot], PAYLOAD } };
	ssize_t length = read(0, memset(payloads[slot], 0, PAYLOAD), PAYLOAD);

	if (length < 0)
		err(1, "cannot read the input");
	if (!length)
		return 0;
	idle_count--;
	snprintf(headers[slot], HEADER, "%20zu %4d\n", records, (short)length);
	submit((struct rdmastor_request){ .op = RDMASTOR_WRITE,
					  .flags = RDMASTOR_UNSTABLE,
					  .offset = records++ * RECORD,
					  .iov = iov,
					  .iov_count = 2,
					  .context = headers[slot] });
	return 1;
}

static void reap(int timeout_ms)
{
	struct rdmastor_completion done[SLOTS];
	const int count = rdmastor_reap(handle, done, SLOTS, timeout_ms);

	for (int i = 0; i < count; i++) {
		char(*header)[HEADER] = done[i].context;

		if (done[i].status)
			errx(1, "%s", done[i].reason);
		if (header)
			idle[idle_count++] = (size_t)(header - headers);
	}
}

int main(int argc, char **argv)
{
	if (argc != 2)
		errx(2, "give nfs://HOST/PATH or nvme://HOST/NQN/NSID");
	if (rdmastor_open(argv[1], O_WRONLY | O_CREAT | O_TRUNC, 0644, &handle))
		errx(1, "%s", rdmastor_error());
	for (; slots < SLOTS && slots < rdmastor_get_info(handle)->depth;
	     slots++)
		idle[idle_count++] = slots;

	for (int has_input = 1; has_input || idle_count < slots;) {
		struct pollfd fds[] = {
			{ rdmastor_fd(handle), POLLIN, 0 },
			{ has_input && idle_count ? 0 : -1, POLLIN, 0 },
		};

		if (poll(fds, 2, -1) < 0)
			err(1, "cannot wait");
		if (fds[0].revents)
			reap(0);
		if (fds[1].revents)
			has_input = write_record();
	}
	/* A flush covers the writes that were reaped before it: now all. */
	submit((struct rdmastor_request){ .op = RDMASTOR_FLUSH });
	reap(-1);
	rdmastor_close(handle);
	printf("%zu records are durable\n", records);
	return 0;
}
