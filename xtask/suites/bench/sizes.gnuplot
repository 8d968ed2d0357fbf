# Reads times.csv: bytes, then each implementation's one-way nanoseconds, Muster first.
set terminal svg size 900,360 font "sans-serif,13" background "white"
set datafile separator ","
set linetype 1 linecolor "#d55e00" linewidth 3 pointtype 7 pointsize 0.4
set linetype 2 linecolor "#0072b2" linewidth 1.5 pointtype 5 pointsize 0.3
set linetype 3 linecolor "#009e73" linewidth 1.5 pointtype 9 pointsize 0.4
set linetype 4 linecolor "#666666" linewidth 1.5 pointtype 13 pointsize 0.4
set key top left reverse Left autotitle columnheader
set grid linecolor "#dddddd" dashtype solid
set border 3
set tics nomirror
set logscale x 2
set xlabel "Message size"
set xtics ("8 B" 8, "64 B" 64, "512 B" 512, "4 KiB" 4096, "32 KiB" 2**15, "256 KiB" 2**18, "2 MiB" 2**21, "16 MiB" 2**24)
set yrange [0:*]

set multiplot layout 1,2
set title "One-way latency, ns (lower is better)"
plot [8:4096] for [column=2:*] "times.csv" using 1:column with linespoints
unset key
set title "Ping-pong bandwidth, GB/s (higher is better)"
plot [4096:2**24] for [column=2:*] "times.csv" using 1:($1 / column(column)) with linespoints
unset multiplot
