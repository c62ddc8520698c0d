// SPDX-License-Identifier: GPL-2.0-only
/*
 * kexec KERNEL INITRAMFS CMDLINE: start another kernel at once.
 */
#include <err.h>
#include <fcntl.h>
#include <string.h>
#include <sys/reboot.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	if (argc != 4)
		errx(2, "usage: kexec KERNEL INITRAMFS CMDLINE");

	if (syscall(SYS_kexec_file_load, open(argv[1], O_RDONLY), open(argv[2], O_RDONLY),
		    strlen(argv[3]) + 1, argv[3], 0))
		err(1, "loading %s", argv[1]);

	reboot(RB_KEXEC);
	err(1, "starting %s", argv[1]);
}
