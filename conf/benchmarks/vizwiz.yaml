# Gurari et al., 2018.
name: VizWiz
known_by: [[answers, answerable]]
fields: {answer: answers}
official: true
