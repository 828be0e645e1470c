// Student's t distribution.
#ifndef PB_INFERENCE_STUDENT_H
#define PB_INFERENCE_STUDENT_H

// The probability of exceeding `t`.
double pb_student_upper_tail(double t, double degrees);

// The value that is exceeded with probability `tail`, which lies in (0, 0.5). `degrees` >= 1.
double pb_student_upper_quantile(double tail, double degrees);

#endif
