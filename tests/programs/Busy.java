/** Computes for as many milliseconds as its argument says. */
public class Busy {
    static long sink;

    static void crunch(int count) {
        for (int i = 0; i < count; i++) sink = sink * 31 + i % 7;
    }

    public static void main(String[] arguments) {
        System.err.println("pid " + ProcessHandle.current().pid());
        long end = System.currentTimeMillis() + Long.parseLong(arguments[0]);
        while (System.currentTimeMillis() < end) crunch(100000);
        System.out.println("done");
    }
}
