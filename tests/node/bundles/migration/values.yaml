image: localhost:5000/toolbox:1
# The host and port of the test's recorder.
recorder: ""
step: ""
