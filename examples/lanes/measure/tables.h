// Each of these measures something, and prints a Markdown table. They throw on a wrong result.
#pragma once

// What one kernel keeps of its solo throughput at 30%, 50% and 70%, under clamp and under fence.
void PrintShares();

// What the default stream, allocation and synchronisation do to a fenced program.
void PrintCalls();

// What cuBLAS's SM target, and a fence around the fast lane too, change.
void PrintSettings();
