# Reads times.csv: for each case its group's row, name and median, and its own speed-up.
set terminal svg size 900,480 font "sans-serif,13" background "white"
set datafile separator ","
set border 1
set tics nomirror
set ytics scale 0
set grid xtics ytics linecolor "#dddddd" dashtype solid
set logscale x 2
set xtics ("0.25x" 0.25, "0.5x" 0.5, "1x" 1, "2x" 2, "4x" 4, "8x" 8, "16x or more" 16)
set xrange [0.22:18]
set yrange [*:*] reverse
set offsets 0, 0, 0.7, 0.7
set xlabel "Speed-up over each case's fastest peer"
set key above
set arrow from 1, graph 0 to 1, graph 1 nohead linecolor "#333333"
shown(ratio) = ratio > 16 ? 16 : ratio < 0.25 ? 0.25 : ratio
plot "times.csv" using (shown($4)):1:ytic(2) with points pointtype 7 pointsize 0.55 linecolor rgb "#600072b2" title "A case", \
     "" using (shown($3)):($1 - 0.35):(0):(0.7) with vectors nohead linewidth 3 linecolor "#d55e00" title "Its group's median"
