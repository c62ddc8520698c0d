# SPDX-License-Identifier: GPL-2.0-only
obj-y := suite.o chunks.o example.o helpers.o
